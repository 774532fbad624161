"""Builds boxrun and its black-box tests on the host, and lays them out for a guest."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from guest import AMD64, Architecture

CHECKOUT = Path(__file__).resolve().parents[2]
# Where a guest has the test program.
TESTS = "/usr/libexec/boxes"


def lay_out(architecture: Architecture, root: Path) -> None:
    """The tests have the paths of boxrun, the checkout and cargo compiled in, so a guest has the same."""

    def place(path: Path | str) -> Path:
        inside = root / Path(path).relative_to("/")
        inside.parent.mkdir(parents=True, exist_ok=True)
        return inside

    programs = compile_programs(architecture)
    boxrun = os.environ.get("BOXRUN_BIN", programs["boxrun"]) if architecture == AMD64 else programs["boxrun"]
    # Each test copies boxrun, and most of that file is debugging information.
    strip = f"{architecture.gnu}-linux-gnu-strip"
    subprocess.run([strip, "-o", place(programs["boxrun"]), boxrun], check=True)
    subprocess.run([strip, "-o", place(TESTS), programs["boxes"]], check=True)
    for name in ["docs", "profiles", "scripts", "tests"]:
        shutil.copytree(CHECKOUT / name, place(CHECKOUT / name))
    # The harness only mounts the folder above cargo's. No test that runs in a guest uses it.
    place(Path(subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()) / "bin").mkdir()


def compile_programs(architecture: Architecture) -> dict[str, str]:
    """The path of each program, by its name."""
    command = ["cargo", "test", "--locked", "--no-run", "--test", "boxes"]
    command += ["--message-format=json-render-diagnostics"]
    variables = dict(os.environ)
    if architecture != AMD64:
        command += ["--target", f"{architecture.gnu}-unknown-linux-gnu"]
        linker = f"CARGO_TARGET_{architecture.gnu.upper()}_UNKNOWN_LINUX_GNU_LINKER"
        variables[linker] = f"{architecture.gnu}-linux-gnu-gcc"
    messages = map(json.loads, subprocess.check_output(command, cwd=CHECKOUT, env=variables).splitlines())
    return {it["target"]["name"]: it["executable"] for it in messages if it.get("executable")}
