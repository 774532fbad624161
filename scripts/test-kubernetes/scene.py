"""What one case runs in: a namespace with the repository's Role, and a user with a home and a project."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from control_plane import CONTEXT, ControlPlane, expect, wait_for
from downloads import CHECKOUT
from node import IMAGE, Node

USER = 4242
# The node's first pull of the image takes minutes.
TIME_LIMIT = 600


@dataclass
class Command:
    """One that has been started, with its output and errors together in `log`."""

    process: subprocess.Popen[bytes]
    log: Path

    @property
    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def exits(self, status: int) -> "Command":
        found = self.process.wait(TIME_LIMIT)
        expect(found == status, f"the status is {found}, and not {status}")
        return self

    def says(self, *phrases: str) -> "Command":
        """Waits for each of `phrases`, for as long as the command runs."""
        for phrase in phrases:
            wait_for(repr(phrase), lambda it=phrase: self.has_ended() or it in self.output, TIME_LIMIT)
            expect(phrase in self.output, f"it did not say {phrase!r}")
        return self

    def has_ended(self) -> bool:
        return self.process.poll() is not None


class Scene:
    def __init__(self, plane: ControlPlane, node: Node | None, programs: Path) -> None:
        self.plane, self.node, self.programs = plane, node, programs
        self.folder = Path(tempfile.mkdtemp(prefix="case-", dir=programs.parent))
        self.folder.chmod(0o755)
        self.namespace = f"case-{os.urandom(4).hex()}"
        self.on = f"kubernetes://{CONTEXT}/{self.namespace}"
        self.commands: list[Command] = []
        self.wrapper: list[str] = []
        self.home = self.folder / "home"
        self.project = self.home / "private-project"
        self.project.mkdir(parents=True)
        self.write(".kube/config", plane.kubeconfig("user"))
        self.write(".gitconfig", "[user]\nname = Tester\nemail = tester@example.com\n")
        self.write(self.project / "start.txt", "from the project\n")
        self.host("sh", "-c", "git init -q && git add . && git commit -qm start").exits(0)

        self.admin("create", "namespace", self.namespace)
        self.admin("apply", f"--filename={CHECKOUT}/deploy/kubernetes/rbac.yaml")
        self.admin("create", "rolebinding", "boxrun", "--role=boxrun", "--user=user")
        self.configure({"image": IMAGE})
        wait_for("the namespace's ServiceAccount", lambda: self.objects("serviceaccounts"))

    def write(self, path: Path | str, text: str) -> None:
        """A relative path starts at the home."""
        (self.home / path).parent.mkdir(parents=True, exist_ok=True)
        (self.home / path).write_text(text)
        subprocess.run(["chown", "-hR", f"{USER}:{USER}", self.home], check=True)

    def host(self, *argv: str, given: bytes = b"", **variables: str) -> Command:
        """Starts a command in the project, as an unprivileged user with a cleared environment."""
        home, path = str(self.home), f"{self.programs}:/usr/bin:/bin"
        log = self.folder / f"{len(self.commands)}.log"
        with log.open("wb") as output, tempfile.TemporaryFile() as stdin:
            stdin.write(given)
            stdin.seek(0)
            process = subprocess.Popen(
                [
                    *self.wrapper,
                    "/usr/bin/setpriv",
                    "--clear-groups",
                    f"--reuid={USER}",
                    f"--regid={USER}",
                    *argv,
                ],
                cwd=self.project,
                env={"PATH": path, "HOME": home, "BOXRUN_LOGIN_HOME": home, **variables},
                stdin=stdin if given else subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.commands.append(Command(process, log))
        return self.commands[-1]

    def list_user(self) -> None:
        """Gives later commands a /etc/passwd that has the user, as buildah needs."""
        self.write("passwd", f"user:x:{USER}:{USER}::{self.home}:/bin/sh\n")
        script = 'mount --bind "$0" /etc/passwd; exec "$@"'
        self.wrapper = ["unshare", "--mount", "sh", "-ec", script, str(self.home / "passwd")]

    def run(self, *arguments: str, **options: Any) -> Command:
        return self.host("boxrun", "--on", self.on, *arguments, **options)

    def file_on_branch(self, branch: str, path: str) -> str:
        return self.host("git", "show", f"{branch}:{path}").exits(0).output

    def admin(self, *arguments: str, given: Any = None) -> str:
        return self.plane.kubectl(f"--namespace={self.namespace}", *arguments, given=given)

    def objects(self, kinds: str) -> list[Any]:
        return json.loads(self.admin("get", kinds, "--output=json"))["items"]

    def name_of(self, kind: str) -> str:
        """The name of the namespace's one object of this kind, once there is one."""
        return wait_for(kind, lambda: self.objects(kind))[0]["metadata"]["name"]

    def configure(self, data: dict[str, str]) -> None:
        config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "boxrun"}, "data": data}
        self.admin("apply", "--filename=-", given=config_map)

    def limit_memory(self, size: str) -> None:
        self.write(".config/boxrun/config.toml", f'[limits]\nmemory = "{size}"\n')

    def evict(self) -> None:
        """As `kubectl drain` does."""
        pod = self.name_of("pods")
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        path = f"/api/v1/namespaces/{self.namespace}/pods/{pod}/eviction"
        self.admin("create", f"--raw={path}", "--filename=-", given=eviction)

    def expect_nothing_left(self) -> None:
        expect(not self.objects("jobs"), "a Job is left")
        wait_for("the pod to go", lambda: not self.objects("pods"))
        listed = self.host("boxrun", "ps").exits(0).output
        expect("kubernetes://" not in listed, "boxrun still lists the run")

    def close(self) -> None:
        for command in self.commands:
            command.process.kill()
            command.process.wait()
        self.admin("delete", "jobs", "--all", "--wait=false")


Case = Callable[[Scene], None]
# Those without a node come first, since they count on every pod staying pending.
API_CASES: list[Case] = []
NODE_CASES: list[Case] = []


def without_a_node(case: Case) -> Case:
    API_CASES.append(case)
    return case


def on_the_node(case: Case) -> Case:
    NODE_CASES.append(case)
    return case
