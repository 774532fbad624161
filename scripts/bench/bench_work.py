"""Work in a box beside the same work outside. The clock runs inside, so the start does not count."""

import statistics

import repository
from harness import Comparison

TARGET = 1.03
UNITS, FUNCTIONS = 12, 40
TIMED = 'begun=$(date +%s%N); "$@" >/dev/null; echo $(($(date +%s%N) - begun))'
MAKEFILE = "CFLAGS = -O2\nall: $(patsubst %.c,%.o,$(wildcard *.c))\n"
HEADERS = "".join(f"#include <{name}.h>\n" for name in "stdio stdlib string math pthread".split())


def compare(host, case, rounds, *work):
    ways = [([host.boxrun, "--"], []), ([], [])]
    for turn in range(rounds):
        for prefix, times in ways[:: 1 if turn % 2 else -1]:
            times.append(int(host.run(*prefix, "sh", "-ec", TIMED, "sh", *work)) / 1e9)
    boxed, unboxed = (statistics.median(times) for _, times in ways)
    return Comparison(case, boxed, "unboxed", unboxed, TARGET)


def measure(host):
    body = '(int n) { int s = 0; while (n--) s += printf("%d", n * s); return s; }\n'
    source = HEADERS + "".join(f"int f{number}{body}" for number in range(FUNCTIONS))
    for name, text in [("Makefile", MAKEFILE), *((f"unit{n}.c", source) for n in range(UNITS))]:
        (host.project / name).write_text(text)
        (host.project / name).chmod(0o644)
    yield compare(host, f"compiling {UNITS} C files", 15, "make", "-B")

    large = repository.make(host, "wide", repository.WIDE)
    large.run("sh", "-c", "sleep 1; git status")  # Files as new as the index are read every time.
    yield compare(large, "git status, 100,000 files", 41, "git", "status")
