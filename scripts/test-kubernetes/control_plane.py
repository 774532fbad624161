"""A real etcd, API server, controller manager and scheduler, on the test's own loopback."""

import base64
import json
import secrets
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import downloads

T = TypeVar("T")
# The test's loopback, as qemu's user network shows it to the guest.
HOST_FROM_GUEST = "10.0.2.2"
# With a slash and colons, as the contexts of EKS have.
CONTEXT = "arn:test:cluster/dev"


class Failed(Exception):
    pass


def expect(holds: object, complaint: str) -> None:
    if not holds:
        raise Failed(complaint)


def wait_for(what: str, probe: Callable[[], T], seconds: float = 120) -> T:
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        expect(time.monotonic() < deadline, f"waited {seconds} s for {what}")
        time.sleep(0.5)
    return found


class ControlPlane:
    """The servers end with the test's PID namespace. `admin` may do anything, and `user` nothing yet."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.bin = downloads.conda() / "bin"
        self.tokens = {name: secrets.token_hex(16) for name in ["admin", "user"]}
        self.certificate, key = folder / "certificate.pem", folder / "key.pem"
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
        request += ["-addext", f"subjectAltName=IP:127.0.0.1,IP:{HOST_FROM_GUEST}"]
        subprocess.run([*request, "-keyout", key, "-out", self.certificate], check=True, capture_output=True)
        tokens = f"{self.tokens['admin']},admin,admin,system:masters\n{self.tokens['user']},user,user\n"
        (folder / "tokens.csv").write_text(tokens)
        (folder / "admin.json").write_text(self.kubeconfig("admin"))
        # Each request of the user's is recorded whole, with its answer.
        rules = [{"level": "RequestResponse", "users": ["user"]}, {"level": "None"}]
        audit = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}
        (folder / "audit.json").write_text(json.dumps(audit))

        self.start(self.bin / "etcd", f"--data-dir={folder}/etcd")
        self.start(
            self.bin / "kube-apiserver",
            *["--etcd-servers=http://127.0.0.1:2379", "--service-cluster-ip-range=10.96.0.0/24"],
            *["--bind-address=127.0.0.1", f"--advertise-address={HOST_FROM_GUEST}"],
            *["--endpoint-reconciler-type=none", "--kubelet-preferred-address-types=Hostname"],
            *[f"--tls-cert-file={self.certificate}", f"--tls-private-key-file={key}"],
            *["--authorization-mode=RBAC", f"--token-auth-file={folder}/tokens.csv"],
            *[f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"],
            *["--service-account-issuer=https://test.invalid", "--allow-privileged"],
            *[f"--audit-policy-file={folder}/audit.json", f"--audit-log-path={folder}/audit.log"],
        )
        wait_for("the API server", lambda: self.try_kubectl("get", "--raw=/readyz").returncode == 0)
        client = [f"--kubeconfig={folder}/admin.json", "--leader-elect=false", "--secure-port=0"]
        # A busy emulated node can be late with its heartbeat.
        self.start(self.bin / "kube-controller-manager", *client, "--node-monitor-grace-period=10m")
        self.start(self.bin / "kube-scheduler", *client)

    def start(self, program: Path | str, *arguments: str, name: str = "") -> None:
        with (self.folder / f"{name or Path(program).name}.log").open("w") as log:
            subprocess.Popen([program, *arguments], stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def kubeconfig(self, user: str, address: str = "127.0.0.1") -> str:
        authority = base64.b64encode(self.certificate.read_bytes()).decode()
        cluster = {"server": f"https://{address}:6443", "certificate-authority-data": authority}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": self.tokens[user]}}],
            "contexts": [{"name": CONTEXT, "context": {"cluster": "test", "user": user}}],
        }
        # boxrun must name the context itself.
        return json.dumps(config | ({"current-context": CONTEXT} if user == "admin" else {}))

    def try_kubectl(self, *arguments: str, given: Any = None) -> subprocess.CompletedProcess[str]:
        options = [f"--kubeconfig={self.folder}/admin.json", f"--cache-dir={self.folder}/kubectl"]
        command = [self.bin / "kubectl", *options, *arguments]
        text = "" if given is None else json.dumps(given)
        return subprocess.run(command, input=text, capture_output=True, text=True, check=False)

    def kubectl(self, *arguments: str, given: Any = None) -> str:
        """Runs kubectl as the admin, with `given` as its input."""
        done = self.try_kubectl(*arguments, given=given)
        expect(done.returncode == 0, f"kubectl {' '.join(arguments)}: {done.stderr}")
        return done.stdout

    def requests(self, namespace: str) -> list[str]:
        """Those that `user` has made there, such as `create pods/exec`."""
        # The last line may be only half written.
        entries = map(json.loads, (self.folder / "audit.log").read_text().split("\n")[:-1])
        return [
            "{verb} {resource}/{subresource}".format(**{"subresource": "", **it, **it["objectRef"]}).rstrip(
                "/"
            )
            for it in entries
            if it.get("objectRef", {}).get("namespace") == namespace
            and it.get("annotations", {}).get("authorization.k8s.io/decision") == "allow"
        ]
