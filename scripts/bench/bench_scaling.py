"""The start with ten times the rules, programs or files."""

import json

import repository
from bench_programs import plain_programs
from harness import Comparison

TARGET = 10


def profile(host, name, key, values):
    file = host.home / f"{name}-{len(values)}.toml"
    parent = "" if key == "programs.allow" else 'extends = "default"\n'
    file.write_text(f"{parent}{key} = {json.dumps(values)}\n")
    file.chmod(0o644)
    return [host.boxrun, "--profile", str(file), "--", "true"]


def measure(host):
    numbered = lambda form: lambda count: [form.format(n) for n in range(count)]
    for name, key, count, values in [
        ("hide rules", "filesystem.hide", 500, numbered("*.secret{}")),
        ("protect rules", "filesystem.protect", 500, numbered("/deploy/file{}")),
        ("host rules", "network.allow", 500, numbered("*.host{}.test")),
        ("command rules", "commands.allow", 500, numbered("Bash(tool{} run *)")),
        ("programs", "programs.allow", 40, plain_programs),
    ]:
        few, many = values(count), values(10 * count)
        more, less = host.time(*(profile(host, key, key, it) for it in (many, few)), runs=4)
        yield Comparison(f"{len(many):,} {name}", more, f"{len(few):,}", less, TARGET)

    def start(name, layout):
        large = repository.make(host, name, layout)
        return large.time([host.boxrun, "--", "true"], runs=4)[0]

    more, less = start("many", repository.WIDE), start("few", (100, 100))
    yield Comparison("100,000 files", more, "10,000", less, TARGET)
