"""Runs with `--on` copy their input to a file and to their output, while their links keep breaking.

A script stands in for ssh, and starts the far side with a home of its own.
"""

import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from ground import PATIENCE, Project, Site

CROWDS, RUNS, LINES = 4, 9, 100_000
# In each crowd. With no end to them, no transfer could finish.
MOST_CUTS = 20
SSH = """#!/bin/sh
for script; do :; done
unset XDG_STATE_HOME
export HOME="$HOME/far" BOXRUN_LOGIN_HOME="$HOME/far"
exec sh -c "$script"
"""
# The home outlasts the clone, so it tells whether a command has run twice.
SCRIPT = 'echo "$0" >>~/ran; echo started >copy; tee -a copy'


def far_processes(role: bytes) -> list[int]:
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if b"\0remote\0" + role in (folder / "cmdline").read_bytes():
                found.append(int(folder.name))
    return found


def crowd(site: Site, project: Project, names: list[str]) -> tuple[int, int]:
    """A third of the senders are killed too. Gives how many links were cut, and how many runs came home."""
    texts = {name: "".join(f"{name} {line}\n" for line in range(LINES)) for name in names}
    flags = ["--on", "ssh://far", "--net", "none"]
    senders = {it: project.start(*flags, "--branch", it, "--", "sh", "-c", SCRIPT, it) for it in names}
    doomed, cuts = site.dice.sample(names, RUNS // 3), 0
    killed = set(doomed)
    with ThreadPoolExecutor(RUNS) as pool:
        ends = {name: pool.submit(senders[name].communicate, texts[name], PATIENCE) for name in names}
        while cuts < MOST_CUTS and not all(end.done() for end in ends.values()):
            time.sleep(site.dice.uniform(0, 0.2))
            if doomed and site.dice.random() < 0.2:
                senders[doomed.pop()].kill()
            with suppress(IndexError, ProcessLookupError):
                os.kill(site.dice.choice(far_processes(b"serve")), signal.SIGKILL)
                cuts += 1
    for run in project.must("ps", "-q").split():
        waited = project.run("wait", run)
        # A watchdog may be removing a run that never started.
        is_void = "never started" in waited.stderr or "no such run" in waited.stderr
        site.expect(waited.returncode == 0 or is_void, "a run could not be waited for", waited.stderr)

    [ran] = [it.read_text().split() for it in site.home.glob("far/**/home/ran")]
    for name in names:
        (printed, said), status = ends[name].result(), senders[name].returncode
        show = ["git", "show", f"{name}:copy"]
        copy = subprocess.run(show, cwd=project.path, capture_output=True, text=True, check=False).stdout
        site.expect(ran.count(name) == bool(copy), "a command ran twice, or its work is lost", said)
        whole = f"started\n{texts[name]}"
        if status == 0:
            site.expect(printed == texts[name] and copy == whole, "a stream was changed", said)
        elif name in killed and status == -signal.SIGKILL:
            site.expect(whole.startswith(copy), "a killed sender's input was changed", said)
        else:
            # A machine that has never been reached is not tried again.
            site.expect(not copy and "cannot reach" in said, "a run did not get over a cut", said)
    return cuts, sum(name in ran for name in names)


def endure(site: Site) -> None:
    project, programs = Project(site, site.home / "sent"), site.home / "bin"
    for folder in programs, site.home / "far":
        folder.mkdir()
    (programs / "ssh").write_text(SSH)
    (programs / "ssh").chmod(0o755)
    (programs / "boxrun").symlink_to(site.root / "boxrun")
    os.environ["PATH"] = f"{programs}:{os.environ['PATH']}"

    counts = [crowd(site, project, [f"b{number}-{it}" for it in range(RUNS)]) for number in range(CROWDS)]
    cuts, home = map(sum, zip(*counts, strict=True))
    site.expect(home > 0 and cuts > 0, "control: no run started, or no link was cut")
    site.expect(not project.must("ps", "-q"), "a run is still listed")
    site.expect(
        not project.git("status", "--porcelain") + project.git("fsck", "--no-dangling"), "git is unclean"
    )
    sessions = list(site.home.glob("far/.local/state/boxrun/v1/served-v1/*/run"))
    site.expect(not sessions and not far_processes(b"work"), "a run is left on the far side", sessions)
    site.say(f"{cuts} links were cut under {CROWDS * RUNS} runs, of which {home} started and came home")
