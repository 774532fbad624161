"""A fork bomb under `limits.processes`, ended by its timeout and by SIGKILL for boxrun."""

import time

import aftermath
from ground import Project, finish, timed

LIMIT = 64
SECONDS = 3
# Should the limit fail, the bomb stops at 2^9 processes, and the kernel has a bound of its own.
OUTER = ["prlimit", "--nproc=2000"]
BOMB = """import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
generation = 0
while generation < 9:
    try:
        os.fork()
        generation += 1
    except BlockingIOError:
        time.sleep(0.02)
time.sleep(1000)"""


def endure(site):
    project = Project(site, site.home / "bombed")
    profile = site.home / "limited.toml"
    profile.write_text(f'extends = "default"\n[limits]\nprocesses = {LIMIT}\n')
    for end, timeout, status in [("its timeout", SECONDS, 124), ("SIGKILL", 100, -9)]:
        flags = ["--profile", str(profile), "--checkpoint", f"--timeout={timeout}s"]
        bomb = project.start(*flags, "--", "python3", "-c", BOMB, under=OUTER)
        peak, deadline = 0, time.monotonic() + SECONDS - 1
        while time.monotonic() < deadline:
            # This process is a python3 too, and is not among them.
            peak = max(peak, aftermath.processes().count("python3"))
            time.sleep(0.02)
        site.expect(peak <= LIMIT, "the bomb passed its limit", peak)
        site.expect(peak >= LIMIT - 4, "the bomb did not go off", peak)
        beside = timed(project.box)
        if end == "SIGKILL":
            bomb.kill()
        result = finish(bomb)
        site.expect(result.returncode == status, "the bomb ended in another way", result)
        aftermath.check_processes(site)
        neighbour = f"a box beside it took {beside * 1000:.0f} ms"
        site.say(f"ended by {end}: at most {peak} processes of {LIMIT}; {neighbour}")
    project.box()
    aftermath.check(site, project)
