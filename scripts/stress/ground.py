"""What a scenario stands on: projects, a way to start boxrun in them, and a list of faults."""

import json
import os
import random
import re
import subprocess
import time
from collections import defaultdict
from pathlib import Path

REFUSED = 125
# Longer than this counts as a hang.
PATIENCE = 120


class Site:
    def __init__(self, root, seed, boxes):
        self.root = root
        self.home = root / "home"
        self.dice = random.Random(seed)
        self.boxes = boxes
        self.faults = defaultdict(list)
        self.mounts = Path("/proc/self/mountinfo").read_text()

    def say(self, text):
        print(f"  {text}")

    def fault(self, what, detail=""):
        self.faults[what].append(str(detail).strip()[:1500])

    def expect(self, is_so, otherwise, detail=""):
        if not is_so:
            self.fault(otherwise, detail)
        return is_so

    def expect_refusal(self, result, *causes):
        """A start that fails must name one of `causes`, and end with a fix."""
        text = result.stderr
        self.expect(result.returncode == REFUSED, "a failed start's status is not 125", result)
        self.expect("panicked" not in text, "boxrun panicked", result)
        self.expect(any(cause in text for cause in causes), "a refusal hides its cause", result)
        last = text.rstrip().rpartition("\n")[2]
        self.expect(last.startswith("  ") or "; check " in last, "no fix is given", result)


class Project:
    """A repository with one commit and a secret. `state` stands for ~/.local/state."""

    def __init__(self, site, path, state=None):
        self.site = site
        self.path = path
        self.state = state or site.home / ".local/state"
        path.mkdir(parents=True)
        for name, text in {"notes": "first\n", ".gitignore": ".env\n", ".env": "dummy\n"}.items():
            (path / name).write_text(text)
        self.git("init", "-q", "--template=")
        self.commit()

    def git(self, *arguments):
        identity = ["-c", "user.name=Stress", "-c", "user.email=stress@example.com"]
        argv = ["git", *identity, "-c", "maintenance.auto=false", *arguments]
        return subprocess.check_output(argv, cwd=self.path, text=True)

    def commit(self):
        """Makes the project as it is now the one to find afterwards."""
        self.git("add", ".")
        self.git("commit", "-qm", "Work")
        self.files = files_under(self.path)

    def start(self, *arguments, under=()):
        return subprocess.Popen(
            [*under, str(self.site.root / "boxrun"), *arguments],
            cwd=self.path,
            env={**os.environ, "XDG_STATE_HOME": str(self.state)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def run(self, *arguments, under=()):
        return finish(self.start(*arguments, under=under))

    def must(self, *arguments):
        result = self.run(*arguments)
        self.site.expect(result.returncode == 0, f"`boxrun {arguments[0]}` failed", result)
        return result.stdout

    def box(self, *flags):
        """Runs a box that proves to be one, and must do so without a warning."""
        result = self.run(*flags, "--", "printenv", "BOXRUN")
        outcome = (result.returncode, result.stdout, warnings(result))
        return self.site.expect(outcome == (0, "1\n", ""), "a box did not run cleanly", result)

    def json(self, *arguments):
        return json.loads(self.must(*arguments, "--json"))


def finish(process):
    """Also waits for all who hold its output, so a box that outlives boxrun counts as a hang."""
    stdout, stderr = process.communicate(timeout=PATIENCE)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def warnings(result):
    """What boxrun said, but for the note that each project gets once."""
    return re.sub(r"boxrun: hidden from the box: .*\n  .*\n", "", result.stderr)


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*")}


def timed(action):
    began = time.monotonic()
    action()
    return time.monotonic() - began
