"""A Windows machine with WSL: Wine for the one half, and a scratch folder for the other."""

import json
import os
import signal
import struct
import subprocess
import sys
import time
from dataclasses import dataclass

# The distribution's boxrun says how it was started, and exits with $STATUS.
BOXRUN = f"""#!{sys.executable}
import json, os, sys
print(json.dumps([os.environ["WSL_DISTRO_NAME"], os.getcwd(), sys.argv[1:], sys.stdin.read()]))
sys.exit(int(os.environ["STATUS"]))
"""


@dataclass
class Outcome:
    status: int
    out: str
    err: str


class Machine:
    """Each case gets a new one, and changes what it needs before it calls `boxrun`."""

    def __init__(self, prefix, linux):
        self.drive_c, self.linux = prefix / "drive_c", linux
        self.wsl_exe = self.drive_c / "windows/system32/wsl.exe"
        self.wsl_exe.write_bytes((self.drive_c / "stand-in.exe").read_bytes())
        self.has_wsl = self.starts = self.obeys_utf8 = True
        self.rows = ["  docker-desktop Stopped 2", "* Ubuntu Running 2", "  Debian Stopped 2"]
        self.header = "  NAME STATE VERSION"
        self.status, self.interrupts = 0, False
        # Not /mnt, as if /etc/wsl.conf said so.
        self.c = linux / "my drives/c"
        (self.c / "work/my app").mkdir(parents=True)
        self.program = linux / "home/.cargo/bin/boxrun"
        self.program.parent.mkdir(parents=True)
        self.program.write_text(BOXRUN)
        self.program.chmod(0o755)
        for left in "request", "reply", "interrupted":
            (self.drive_c / left).unlink(missing_ok=True)

    def share(self, host, name):
        """What Windows calls the Linux scratch folder, if `\\\\host\\name` is the root."""
        (self.drive_c.parent / "dosdevices/unc" / host / name / self.linux.relative_to("/")).mkdir(
            parents=True, exist_ok=True
        )
        return f"\\\\{host}\\{name}" + str(self.linux).replace("/", "\\")

    def boxrun(self, *arguments, folder=r"C:\work\my app"):
        with open(self.linux / "out", "w+") as out, open(self.linux / "err", "w+") as err:
            windows = subprocess.Popen(
                ["wine", r"C:\prompt.exe", *arguments],
                env={**os.environ, "START_IN": folder},
                stdin=subprocess.DEVNULL, stdout=out, stderr=err, start_new_session=True,
            )
            while windows.poll() is None:
                self._serve(windows)
                time.sleep(0.01)
        return Outcome(windows.returncode, *((self.linux / name).read_text() for name in ("out", "err")))

    def _serve(self, windows):
        request = self.drive_c / "request"
        if not request.exists():
            return
        utf8, _program, *words = request.read_bytes().decode().split("\0")[:-1]
        request.unlink()
        if self.interrupts and "/bin/sh" in words:
            os.killpg(windows.pid, signal.SIGINT)
            time.sleep(1)  # For a launcher that Ctrl-C ends to be gone before its child.
        status, out, err = self._answer(words)
        if isinstance(out, str):  # wsl.exe's own text
            out = out.encode("utf-8" if utf8 == "1" and self.obeys_utf8 else "utf-16-le")
        reply = self.drive_c / "reply.part"
        reply.write_bytes(struct.pack("<3i", status, len(out), len(err)) + out + err)
        reply.rename(self.drive_c / "reply")

    def _answer(self, words):
        names = [row[2:].split()[0] for row in self.rows]
        match words:
            case _ if not self.has_wsl:
                return 1, "WSL ist nicht installiert.\r\n", b""
            case ["--status"]:
                return 0, "Standardversion: 2\r\n", b""
            case ["--list", "--verbose"] if not self.rows:
                return -1, "没有已安装的分发。\r\n", b""
            case ["--list", "--verbose"]:
                return 0, "\r\n".join([self.header, *self.rows, ""]), b""
            case ["-d", name, "--cd", folder, "--exec", *command] if name in names:
                return self._exec(name, folder, command) if self.starts else (-1, "No VM.\r\n", b"")
        raise AssertionError(f"wsl.exe would refuse this, or hand it to a shell: {words}")

    def _exec(self, distro, folder, command):
        match command:
            case ["wslpath", "-a", "-u", "C:\\"]:
                return 0, f"{self.c}/\n".encode(), b""
            case ["wslpath", *_]:
                return 1, b"", b"wslpath: no such drive\n"
        environment = {
            "HOME": self.linux / "home", "PATH": "/usr/bin:/bin", "LC_ALL": "C.UTF-8",
            "WSL_DISTRO_NAME": distro, "STATUS": str(self.status),
        }
        # Like the real one, this carries on elsewhere if the folder is missing.
        folder = folder if os.path.isdir(folder) else self.linux
        done = subprocess.run(command, cwd=folder, env=environment, input=b"typed\n", capture_output=True, check=False)
        return done.returncode, done.stdout, done.stderr

    def started(self, *arguments, **where):
        """The distribution, folder and arguments that the Linux boxrun got."""
        outcome = self.boxrun(*arguments, **where)
        assert outcome.status == self.status and outcome.out, outcome
        *start, typed = json.loads(outcome.out)
        assert typed == "typed\n", outcome
        return start

    def refused(self, cause, fix, *arguments, **where):
        outcome = self.boxrun(*arguments, **where)
        headline, _, hints = outcome.err.partition("\n")
        assert (outcome.status, outcome.out) == (125, ""), outcome
        assert headline.startswith("boxrun: ") and cause in headline and fix in hints, outcome
