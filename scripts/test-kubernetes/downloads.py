"""All that needs the network: Kubernetes, the node's programs and the images. Each is kept in the cache."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
sys.path.append(str(CHECKOUT / "scripts/test-kernels"))

import guest  # noqa: E402
import parts  # noqa: E402
from debian import Archive  # noqa: E402

CACHE = parts.CACHE.parent / "kubernetes"
# An OCI layout.
IMAGES = CACHE / "images"
# From the repository's Dockerfile, its base with no boxrun, and that with a `boxrun` that fails at once.
IMAGE_NAMES = ["boxrun", "plain", "broken"]
CONDA_PACKAGES = ["kubernetes-server=1.34", "kubernetes-client=1.34", "etcd", "runc", "cni-plugins"]
# The first release of Debian with containerd 2, which pods with user namespaces need.
CONTAINERD_SUITE = "forky"
IMAGE_SUITE = "trixie"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def conda() -> Path:
    """The prefix with conda-forge's programs. They have its path in them, so it cannot be moved."""
    prefix = CACHE / "conda"
    if not (prefix / "complete").exists():
        if not shutil.which("micromamba"):
            sys.exit("test-kubernetes: Kubernetes comes from conda-forge; install micromamba, then try again")
        create = ["micromamba", "create", "--quiet", "--yes", "--prefix", prefix, "--override-channels"]
        subprocess.run([*create, "--channel", "conda-forge", *CONDA_PACKAGES], check=True)
        (prefix / "complete").touch()
    return prefix


def mirror() -> str:
    """Where this host gets Debian's packages."""
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    mirrors = subprocess.check_output(query, text=True).split()
    if not mirrors:
        sys.exit("test-kubernetes: apt knows no mirror of Debian; run `apt-get update`, then try again")
    return mirrors[0]


def containerd() -> Path:
    def make(root: Path) -> None:
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            sources = Path(folder) / "sources.list"
            sources.write_text(f"deb [signed-by={KEYRING}] {mirror()} {CONTAINERD_SUITE} main\n")
            Archive(Path(folder), "amd64", sources).unpack_alone("containerd", root)

    return parts.cached(f"containerd-{CONTAINERD_SUITE}", make)


def node_trees() -> list[Path]:
    """The guest of the kernel tests, with containerd, and the parser that it needs to use AppArmor."""
    apparmor = parts.cached("apparmor", lambda root: parts.archive("amd64").unpack_alone("apparmor", root))
    return [parts.system("amd64"), kernel(), containerd(), apparmor]


def kernel() -> Path:
    return parts.kernel("6.12", "amd64")


def qemu_command(folder: Path, files: Path) -> list[str]:
    """Makes `folder`/disk, with `files` on top of the node's, and gives the command that boots it."""
    disk = guest.make_disk(folder, [*node_trees(), files])
    return guest.qemu_command(guest.AMD64, kernel(), disk)


def buildah(*arguments: str | Path) -> str:
    store = ["--root", CACHE / "buildah", "--runroot", CACHE / "buildah-run"]
    return subprocess.check_output(["buildah", *store, *arguments], text=True).strip()


def build(name: str, context: Path, *options: str | Path) -> None:
    buildah("build", "--layers", "--isolation=chroot", "--pull-never", *options, f"--tag={name}", context)


def build_base(folder: Path) -> None:
    """It takes the place of the Dockerfile's default, so that no registry is needed."""
    debootstrap = ["/usr/sbin/debootstrap", "--variant=minbase", IMAGE_SUITE, folder / "root", mirror()]
    subprocess.run(["unshare", "--mount", *debootstrap], check=True, stdout=subprocess.DEVNULL)
    for unwanted in ["var/cache/apt", "var/lib/apt/lists", "usr/share/doc", "usr/share/locale"]:
        shutil.rmtree(folder / "root" / unwanted)
    # With this command, the image can also be each pod's sandbox, in place of `pause`.
    (folder / "Dockerfile").write_text('FROM scratch\nCOPY root /\nCMD ["sleep", "infinity"]\n')
    build("plain", folder)


def build_images(boxrun: Path) -> None:
    with tempfile.TemporaryDirectory(dir=CACHE) as name:
        folder = Path(name)
        if "localhost/plain" not in buildah("images", "--format", "{{.Name}}").split():
            build_base(folder)
        (folder / "Dockerfile").write_text("FROM plain\nRUN cp /usr/bin/ls /usr/local/bin/boxrun\n")
        build("broken", folder)
        shutil.copy(boxrun, folder / "boxrun")
        build("boxrun", folder, "--build-arg=BASE=plain", "--file", CHECKOUT / "deploy/kubernetes/Dockerfile")
    shutil.rmtree(IMAGES, ignore_errors=True)
    for name in IMAGE_NAMES:
        # An emulated processor takes a long time to decompress.
        buildah("push", "--quiet", "--disable-compression", name, f"oci:{IMAGES}:{name}")
    buildah("rmi", "--prune")


def fetch(boxrun: Path, with_node: bool) -> None:
    for folder in [CACHE, parts.CACHE]:
        folder.mkdir(parents=True, exist_ok=True)
    conda()
    if with_node:
        node_trees()
        parts.emulator("qemu-system-x86_64")
        build_images(boxrun)
