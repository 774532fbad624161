"""What a box costs while its command waits, after it has used the network."""

import json
import shlex

from harness import Comparison

# A helper thread ends ten seconds after its last job.
SETTLE, WATCH = 12, 10
MEMORY_TARGET = 10

# Prints the PSS of boxrun's processes in kB, and how often their threads ran while it watched.
# It runs as the administrator, since init lets nobody else read its memory map.
ON_HOST = r"""
import json, re, subprocess, sys, time
from pathlib import Path
script = "curl -s http://refused.test; getent hosts refused.test; echo >&2 ready; exec cat"
box = subprocess.Popen([*sys.argv[3:], "-q", "--", "sh", "-c", script], stdin=-1, stdout=-3, stderr=-1)
assert box.stderr.readline() == b"ready\n"
own = [it.parent for it in Path("/proc").glob("[0-9]*/comm") if it.read_text() == "boxrun\n"]
assert len(own) == 2, own
def total(pattern, files):
    return sum(int(it) for file in files for it in re.findall(pattern, file.read_text()))
def switches():
    threads = [status for process in own for status in process.glob("task/*/status")]
    return {thread: total(r"ctxt_switches:\s+(\d+)", [thread]) for thread in threads}
time.sleep(int(sys.argv[1]))
before = switches()
time.sleep(int(sys.argv[2]))
after = switches()
ended = len(before.keys() - after.keys())
wakes = ended + sum(count - before.get(thread, 0) for thread, count in after.items())
print(json.dumps([total(r"\nPss:\s+(\d+)", [it / "smaps_rollup" for it in own]), wakes]))
box.stdin.close()
sys.exit(box.wait())
"""


def measure(host):
    watch = shlex.join(["python3", "-c", ON_HOST, str(SETTLE), str(WATCH)])
    memory, wakes = json.loads(host.run(host.boxrun, network=f'ip link set dev lo up; {watch} "$@"'))
    yield Comparison("an idle box, PSS", memory / 1000, "the budget", MEMORY_TARGET, 1, "MB")
    yield Comparison(f"an idle box, in {WATCH} s", wakes, "one", 1, 0, "wake-ups")
