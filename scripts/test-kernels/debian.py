"""Debian's packages, unpacked into folders. Nothing is installed, and no package's script runs."""

import getpass
import re
import shutil
import subprocess
from pathlib import Path


class Archive:
    """The packages that this host's apt sources have for one architecture, with apt's state in `folder`.

    `sources` names a list of sources to use in place of the host's.
    """

    def __init__(self, folder: Path, architecture: str, sources: Path | None = None) -> None:
        self.folder = folder
        self.downloads = folder / "archives"
        self.architecture = architecture
        settings = {
            "APT::Architecture": architecture,
            "APT::Architectures": architecture,
            "APT::Install-Recommends": "false",
            "APT::Sandbox::User": getpass.getuser(),
            "Acquire::Languages": "none",
            "Dir::State": folder,
            "Dir::State::status": "/dev/null",
            "Dir::Cache": folder,
        }
        if sources:
            settings |= {"Dir::Etc::SourceList": sources, "Dir::Etc::SourceParts": "/dev/null"}
        self.options = [f"-o{name}={value}" for name, value in settings.items()]
        self.is_updated = False

    def apt(self, program: str, *arguments: str) -> str:
        if not self.is_updated:
            (self.folder / "lists/partial").mkdir(parents=True, exist_ok=True)
            subprocess.run(["apt-get", *self.options, "-qq", "update"], check=True)
            self.is_updated = True
        self.downloads.mkdir(exist_ok=True)
        return subprocess.check_output([program, *self.options, *arguments], cwd=self.downloads, text=True)

    def newest_kernel(self, series: str) -> str:
        """The name of a package. The cloud flavour needs no initramfs: NVMe and ext4 are built in."""
        pattern = rf"^linux-image-{re.escape(series)}\.[^ ]*-cloud-{self.architecture}$"
        names = self.apt("apt-cache", "search", "--names-only", pattern).splitlines()
        if not names:
            raise SystemExit(f"test-kernels: apt has no Linux {series}; this needs the sources of Debian 12")
        names = [line.split()[0] for line in names]
        return max(names, key=lambda name: [int(number) for number in re.findall(r"\d+", name)])

    def unpack_alone(self, package: str, root: Path) -> None:
        self.apt("apt-get", "-qq", "download", package)
        self.unpack_downloads(root)

    def unpack_with_dependencies(self, packages: list[str], root: Path) -> None:
        self.apt("apt-get", "-qq", "--download-only", "install", *packages)
        self.unpack_downloads(root)

    def unpack_downloads(self, root: Path) -> None:
        for name in ["bin", "sbin", "lib", "lib64"]:
            (root / "usr" / name).mkdir(parents=True, exist_ok=True)
            (root / name).symlink_to(f"usr/{name}")
        tar = ["tar", "-xp", "--no-same-owner", "--keep-directory-symlink", "-C", str(root)]
        tar += [f"--exclude=./usr/share/{name}" for name in ["doc", "man", "locale"]]
        for package in sorted(self.downloads.glob("*.deb")):
            files = subprocess.check_output(["dpkg-deb", "--fsys-tarfile", package])
            subprocess.run(tar, input=files, check=True)
        shutil.rmtree(self.downloads)
