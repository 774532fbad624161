"""The time of a whole `boxrun rules check` over 1,000 rules, of which only the last ones match."""

import json

from harness import Comparison

BUDGET = 0.005
LINE = "git status && timeout 60 cargo test --lib | tail -n 20"


def measure(host):
    forms = ["Bash(tool{} run *)", "Bash(make target{})", "Bash(git * branch{})", "Bash(task{}:*)"]
    rules = [forms[n % len(forms)].format(n) for n in range(997)]
    allow = [*rules[200:], "Bash(git status)", "Bash(cargo test *)", "Bash(tail *)"]
    file = host.home / "rules.json"
    lists = {"deny": rules[:100], "ask": rules[100:200], "allow": allow}
    file.write_text(json.dumps({"permissions": lists}, indent=2))
    file.chmod(0o644)
    check = [host.boxrun, "rules", "check", "--rules", str(file), LINE]
    assert host.run(*check).startswith("allow\n")
    [time] = host.time(check)
    yield Comparison("rules check, 1,000 rules", time, "the budget", BUDGET, target=1.0)
