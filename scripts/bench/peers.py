"""The other agent sandboxes, each with a network allowlist and a writable project.

They are installed once, in $PEERS_DIR; remove it to get new versions.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

# Not in the checkout, which the unprivileged user may be unable to reach.
INSTALL = Path(os.environ.get("PEERS_DIR", "/var/tmp/boxrun-peers")).absolute()
SRT = INSTALL / "node_modules/.bin/srt"
NONO = INSTALL / "bin/nono"
# Their proxies listen on the loopback.
LOOPBACK_ONLY = 'ip link set dev lo up\n"$@"'


def install():
    INSTALL.mkdir(parents=True, exist_ok=True)
    if INSTALL.lstat().st_uid != os.geteuid():
        sys.exit(f"bench: {INSTALL} is another user's; set PEERS_DIR to a folder of your own")
    npm = ["npm", "install", "--no-audit", "--no-fund", "--prefix", INSTALL]
    for program, command in [
        (SRT, [*npm, "@anthropic-ai/sandbox-runtime"]),
        (NONO, ["cargo", "install", "--root", INSTALL, "nono-cli"]),
    ]:
        if not program.exists() and subprocess.run(command, stdout=sys.stderr, check=False).returncode:
            sys.exit(f"bench: could not install {command[-1]}")


def commands(host, allowed):
    """By each peer's name and version, what goes before a command that may reach the host `allowed`."""
    install()
    settings = host.home / "srt.json"
    network = {"allowedDomains": [allowed], "deniedDomains": []}
    files = {"denyRead": [], "allowWrite": ["."], "denyWrite": []}
    settings.write_text(json.dumps({"network": network, "filesystem": files}))
    settings.chmod(0o644)
    srt = json.loads((INSTALL / "node_modules/@anthropic-ai/sandbox-runtime/package.json").read_text())
    nono = [str(NONO), "run", "--silent", "--allow", str(host.project), "--allow-domain", allowed, "--"]
    return {
        host.run(str(NONO), "--version").strip(): ["env", "NONO_NO_UPDATE_CHECK=1", *nono],
        f"sandbox-runtime {srt['version']}": [str(SRT), "--settings", str(settings)],
    }
