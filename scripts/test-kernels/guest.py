"""One boot of a kernel in qemu, with software emulation, one processor and no network device."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import parts

HERE = Path(__file__).resolve().parent

# qemu can reuse translated code only where it stays at one address, hence `norandmaps`. That and the
# other two settings on its line save time, and are nothing that a test depends on.
KERNEL_OPTIONS = (
    "root=/dev/nvme0n1 rootwait rw init=/init panic=-1 loglevel=1 devtmpfs.mount=0 "
    "norandmaps mitigations=off init_on_alloc=0"
)


@dataclass(frozen=True)
class Architecture:
    debian: str
    gnu: str
    machine: str
    # A plain model, since vector instructions and pointer authentication are slow to emulate.
    processor: str
    console: str


AMD64 = Architecture("amd64", "x86_64", "q35", "Nehalem", "ttyS0")
ARM64 = Architecture("arm64", "aarch64", "virt", "cortex-a72", "ttyAMA0")


def boot(series: str, architecture: Architecture, files: Path) -> Iterator[str]:
    """Yields the lines on the console of a guest that has `files` on top of Debian's."""
    kernel = parts.kernel(series, architecture.debian)
    with tempfile.TemporaryDirectory(dir=parts.CACHE) as folder:
        disk = make_disk(Path(folder), [parts.system(architecture.debian), kernel, files])
        command = qemu_command(architecture, kernel, disk)
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as qemu:
            try:
                yield from (line.decode(errors="replace").rstrip() for line in qemu.stdout)
            finally:
                qemu.kill()


def qemu_command(architecture: Architecture, kernel: Path, disk: Path) -> list[str]:
    [image] = kernel.glob("boot/vmlinuz-*")
    return [
        *parts.emulator(f"qemu-system-{architecture.gnu}"),
        *["-accel", "tcg", "-machine", architecture.machine, "-cpu", architecture.processor],
        *["-smp", "1", "-m", "3G", "-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"],
        *["-drive", f"file={disk},format=raw,if=none,id=root,cache=unsafe"],
        *["-device", "nvme,drive=root,serial=root", "-serial", "stdio"],
        *["-kernel", str(image), "-append", f"console={architecture.console} {KERNEL_OPTIONS}"],
    ]


def make_disk(folder: Path, trees: list[Path]) -> Path:
    root, disk = folder / "root", folder / "disk"
    root.mkdir()
    subprocess.run(["cp", "-al", *[f"{tree}/." for tree in trees], f"{root}/"], check=True)
    shutil.copy(HERE / "init", root)
    os.chmod(root, 0o755)
    # In this user namespace the caller's files appear to be root's, and so they are root's on the disk.
    mke2fs = ["/sbin/mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", root, disk, "4G"]
    subprocess.run(["unshare", "--map-root-user", *mke2fs], check=True, stdout=subprocess.DEVNULL)
    return disk
