"""A real kubelet, containerd and runc, in the qemu guest of the kernel tests, and a registry for them."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import downloads
from control_plane import HOST_FROM_GUEST, ControlPlane, wait_for

REGISTRY = f"{HOST_FROM_GUEST}:5000"
IMAGE = f"{REGISTRY}/boxrun:test"
IMAGE_WITHOUT_BOXRUN = f"{REGISTRY}/plain:test"
# The API server reaches a kubelet by its node's name, and qemu forwards that port of the loopback.
NAME = "localhost"
NIC = [
    *["-netdev", "user,id=test,ipv6=off,hostfwd=tcp:127.0.0.1:10250-:10250"],
    *["-device", "virtio-net-pci,netdev=test,romfile="],
]
SECCOMP_PROFILE = "no-sync.json"

START = f"""
mount -t cgroup2 -o nsdelegate cgroup2 /sys/fs/cgroup
mount -t securityfs securityfs /sys/kernel/security
mount -t tmpfs tmpfs /run
mount --make-rshared /
modprobe -a virtio_pci virtio_net veth
echo /sbin/modprobe >/proc/sys/kernel/modprobe
ip link set lo up
ip link set eth0 up
ip address add 10.0.2.15/24 dev eth0
ip route add default via {HOST_FROM_GUEST}
export PATH=/usr/local/bin:$PATH
runc --version
containerd --log-level=warn &
until [ -S /run/containerd/containerd.sock ]; do sleep 1; done
kubelet --config=/etc/kubelet.json --kubeconfig=/etc/kubeconfig.json --hostname-override={NAME}
"""
CONTAINERD = f"""version = 3
[plugins."io.containerd.cri.v1.images"]
pinned_images.sandbox = "{IMAGE_WITHOUT_BOXRUN}"
registry.config_path = "/etc/containerd/hosts"
[plugins."io.containerd.cri.v1.runtime".cni]
bin_dirs = ["/usr/local/lib/cni"]
"""
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "makeIPTablesUtilChains": False,
    "evictionHard": {"memory.available": "50Mi"},
    "runtimeRequestTimeout": "10m",
}
NETWORK = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.88.0.0/24"}}],
}
SECCOMP = {
    "defaultAction": "SCMP_ACT_ALLOW",
    "syscalls": [{"names": ["syncfs"], "action": "SCMP_ACT_ERRNO"}],
}


class Node:
    def __init__(self, plane: ControlPlane) -> None:
        start_registry(plane)
        # The disk is made from hard links into the cache.
        self.scratch = tempfile.TemporaryDirectory(dir=downloads.CACHE)
        folder = Path(self.scratch.name)
        lay_out(plane, folder / "files")
        plane.start(*downloads.qemu_command(folder, folder / "files"), *NIC, name="node")
        self.disk = folder / "disk"

        def ready() -> dict[str, str] | None:
            nodes = json.loads(plane.kubectl("get", "nodes", "--output=json"))["items"]
            # A node has a taint until it is ready.
            is_ready = nodes and not nodes[0]["spec"].get("taints")
            return nodes[0]["status"]["nodeInfo"] if is_ready else None

        info = wait_for("the node", ready, 600)
        versions = [info[key] for key in ["kubeletVersion", "containerRuntimeVersion", "kernelVersion"]]
        self.description = "kubelet {}, {}, Linux {}".format(*versions)

    def disk_holds(self, text: str) -> bool:
        """Whether any block of the node's disk has `text`, even one of a file that has been removed."""
        return subprocess.run(["grep", "-qaF", text, self.disk], check=False).returncode == 0


def start_registry(plane: ControlPlane) -> None:
    storage = {"filesystem": {"rootdirectory": str(plane.folder / "registry")}}
    config = plane.folder / "registry.json"
    config.write_text(json.dumps({"version": "0.1", "storage": storage, "http": {"addr": "127.0.0.1:5000"}}))
    plane.start("docker-registry", "serve", str(config))
    wait_for("the registry", lambda: "listening on" in (plane.folder / "docker-registry.log").read_text())
    copy = ["skopeo", "copy", "--quiet", "--preserve-digests", "--dest-tls-verify=false"]
    for name in downloads.IMAGE_NAMES:
        places = [f"oci:{downloads.IMAGES}:{name}", f"docker://127.0.0.1:5000/{name}:test"]
        subprocess.run([*copy, *places], check=True)


def lay_out(plane: ControlPlane, root: Path) -> None:
    texts = {
        "tests": START,
        "etc/machine-id": "0" * 31 + "1\n",
        "etc/kubeconfig.json": plane.kubeconfig("admin", HOST_FROM_GUEST),
        "etc/kubelet.json": json.dumps(KUBELET),
        "etc/containerd/config.toml": CONTAINERD,
        f"etc/containerd/hosts/{REGISTRY}/hosts.toml": f'server = "http://{REGISTRY}"\n',
        "etc/cni/net.d/pods.conflist": json.dumps(NETWORK),
        f"var/lib/kubelet/seccomp/{SECCOMP_PROFILE}": json.dumps(SECCOMP),
    }
    for name, text in texts.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    plugins = [f"lib/cni/{name}" for name in ["host-local", "loopback", "ptp"]]
    for name in ["bin/kubelet", "bin/runc", "lib/libseccomp.so.2", *plugins]:
        (root / "usr/local" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(downloads.conda() / name, root / "usr/local" / name)
