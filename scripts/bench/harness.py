"""What the benchmarks share: a scratch host to run on, timing, and the form of a result."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
UNPRIVILEGED_ID = 65534
ROUNDS = 5


@dataclass
class Comparison:
    """boxrun's time beside another's, in seconds. `target` is the highest acceptable ratio.

    With a `unit`, the two figures are counts of that, and not times.
    """

    case: str
    time: float
    rival: str
    rival_time: float
    target: float | None = None
    unit: str | None = None

    def ratio(self):
        return self.time / self.rival_time if self.time else 0

    def is_met(self):
        return self.target is None or self.ratio() <= self.target

    def show(self, figure):
        return f"{figure:7.1f} {self.unit}" if self.unit else f"{figure * 1000:7.2f} ms"

    def cells(self):
        verdict = "met" if self.is_met() else "MISSED"
        return (
            self.case,
            self.show(self.time),
            self.rival,
            self.show(self.rival_time),
            f"{self.ratio():.3f}",
            "" if self.target is None else f"{self.target:.3f} or less: {verdict}",
        )


class Host:
    """A login home with a project in it, used by an unprivileged user with no network."""

    def __init__(self, root):
        self.root = root
        self.home = root / "home"
        self.project = self.home / "project"
        self.boxrun = str(root / "boxrun")

    def run(self, *argv, network=None):
        """Runs a command in the project, and returns its output.

        `network` is a script that lays out a network as its administrator, then runs "$@".
        """
        is_root = os.geteuid() == 0
        ids = [f"--reuid={UNPRIVILEGED_ID}", f"--regid={UNPRIVILEGED_ID}"]
        drop = ["setpriv", "--clear-groups", *ids]
        if network:
            isolate = ["unshare", "--net", "--mount-proc", "--pid", "--fork", "--kill-child"]
            if not is_root:
                isolate.append("--map-root-user")
                drop = ["unshare", f"--map-user={os.geteuid()}", f"--map-group={os.getegid()}"]
            script = f"PATH=$PATH:/usr/sbin:/sbin\n{network}"
            isolate += ["sh", "-ec", script, "sh", *drop]
        else:
            isolate = ["unshare", "--net", *(drop if is_root else ["--map-current-user"])]
        home = str(self.home)
        result = subprocess.run(
            [*isolate, *argv],
            cwd=self.project,
            env={"PATH": "/usr/bin:/bin", "HOME": home, "BOXRUN_LOGIN_HOME": home},
            stdin=subprocess.DEVNULL,
            start_new_session=True,
            capture_output=True,
            text=True,
        )
        if result.returncode != 0:
            sys.exit(f"bench: this failed: {shlex.join(argv)}\n{result.stderr}")
        return result.stdout

    def commit_all(self):
        """Makes the project a repository, with all its files in one commit."""
        self.run("git", "init", "-q")
        self.run("git", "add", ".")
        identity = ["-c", "user.name=Bench", "-c", "user.email=bench@example.com"]
        self.run("git", *identity, "-c", "gc.auto=0", "commit", "-qm", "Start")

    def time(self, *commands, runs=40, prepare=None, network=None):
        """Each command's median time. They take turns, so that a busy spell slows them alike."""
        report = self.home / "hyperfine.json"
        options = ["-N", "--warmup=5", f"--runs={runs}", f"--export-json={report}"]
        options += [f"--prepare={prepare}"] if prepare else []
        samples = [[] for _ in commands]
        for _ in range(ROUNDS):
            self.run("hyperfine", *options, *map(shlex.join, commands), network=network)
            for times, result in zip(samples, json.loads(report.read_text())["results"]):
                times += result["times"]
        return [statistics.median(times) for times in samples]


@contextmanager
def scratch_host():
    """A `Host` whose project is a small git repository."""
    binary = os.environ.get("BOXRUN_BIN", CHECKOUT / "target/release/boxrun")
    with tempfile.TemporaryDirectory(prefix="boxrun-bench-") as root:
        host = Host(Path(root).resolve())
        host.project.mkdir(parents=True)
        # The unprivileged user may not be able to reach the checkout.
        shutil.copy(binary, host.boxrun)
        if os.geteuid() == 0:
            for path in (host.root, host.home, host.project, host.boxrun):
                os.chown(path, UNPRIVILEGED_ID, UNPRIVILEGED_ID)
        host.run("touch", *(f"file{n}" for n in range(20)))
        host.commit_all()
        yield host
