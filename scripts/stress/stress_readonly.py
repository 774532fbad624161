"""A state folder that cannot be written, by its mount or its modes, both new and used."""

import subprocess
from collections import Counter
from itertools import product

import aftermath
from ground import Project

KINDS = [["--no-checkpoint"], ["--checkpoint"], ["--profile", "strict"], ["--workspace", "review"]]
CAUSES = ["Read-only file system", "Permission denied"]


def attempt(site, project, flags):
    result = project.run(*flags, "--", "sh", "-c", 'grep -s dummy .env; echo "$BOXRUN"')
    if not result.stdout:
        site.expect_refusal(result, *CAUSES)
        return "refused"
    site.expect((result.returncode, result.stdout) == (0, "1\n"), "a weaker box ran", result)
    site.expect(flags != ["--checkpoint"], "a box ran without its checkpoint", result)
    site.expect("cannot write the log" in result.stderr, "a run went unlogged in silence", result)
    return "ran with a warning"


def endure(site):
    projects = []
    for means, age in product(["mount", "modes"], ["new", "used"]):
        name = f"{means}-{age}"
        state = site.root / "thawed" / name
        state.mkdir()
        project = Project(site, site.home / name, state)
        projects.append(project)
        if age == "used":
            project.box("--checkpoint")
        if means == "mount":
            project.state = site.root / "frozen" / name
        else:
            subprocess.run(["chmod", "-R", "a-w", state], check=True)

        outcomes = Counter(attempt(site, project, flags) for flags in KINDS)
        for command in [["ps"], ["log"], ["diff"]] if age == "used" else [["ps"]]:
            project.must(*command)
        counts = ", ".join(f"{number} {outcome}" for outcome, number in sorted(outcomes.items()))
        site.say(f"a {age} folder, read-only by its {means}: {counts}")

        project.state = state
        subprocess.run(["chmod", "-R", "u+w", state], check=True)
    aftermath.check(site, *projects)
