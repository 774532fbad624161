"""Each descriptor limit from 4 up: a start gives the same box as with no limit, or is refused."""

from pathlib import Path

import aftermath
from ground import Project

LIMITS = range(4, 101)
KINDS = [["--no-checkpoint"], ["--checkpoint"], ["--net", "none"]]
CAUSES = ["Too many open files", "ulimit -n"]
WALLS = (Path(__file__).parent / "walls.py").read_text()


def attempt(project, flags, under=()):
    """Puts back what the box changed; with a checkpoint, through `undo`."""
    result = project.run(*flags, "--", "python3", "-c", WALLS, under=under)
    if result.stdout and "--checkpoint" in flags:
        project.must("undo", "--yes")
    elif result.stdout:
        project.git("checkout", "-q", ".")
    aftermath.check_project(project, result.stderr)
    project.git("checkout", "-q", ".")
    return result


def deep_project(site, name):
    """Its depth makes the walks of the project run short too, and not only the set-up."""
    project = Project(site, site.home / name)
    bottom = project.path / ("deep/" * 40)
    bottom.mkdir(parents=True)
    for file in ("file", "other", ".env"):
        (bottom / file).write_text("dummy\n")
    project.commit()
    return project


def endure(site):
    projects = [deep_project(site, f"project{n}") for n in range(len(KINDS))]
    for project, flags in zip(projects, KINDS):
        walls = attempt(project, flags).stdout
        site.expect(walls.startswith("box 1\n"), "the box with no limit did not run", walls)
        ran = []
        for limit in LIMITS:
            result = attempt(project, flags, under=["prlimit", f"--nofile={limit}"])
            result.args = [limit, *flags]
            if not result.stdout:
                site.expect_refusal(result, *CAUSES)
                continue
            ran.append(limit)
            difference = set(walls.splitlines()) ^ set(result.stdout.splitlines())
            site.expect(not difference, "a different box ran", (result.args, difference))
            if result.returncode != 0:
                site.expect_refusal(result, *CAUSES)
        site.expect(0 < len(ran) < len(LIMITS), "the sweep missed a side", ran)
        counts = f"{len(LIMITS) - len(ran)} refused, {len(ran)} ran, from {min(ran, default=None)}"
        site.say(f"limits {LIMITS[0]} to {LIMITS[-1]} with {' '.join(flags)}: {counts}")
    aftermath.check(site, *projects)
