"""The time to start a box in a repository of 100,000 tracked files."""

import json

import repository
from harness import Comparison

BUDGET = 0.050
PATTERNS = [
    *(f"**/*.{suffix}" for suffix in "pem key p12 pfx jks kdbx tfstate tfvars".split()),
    *(f"**/{name}" for name in "id_rsa* credentials.json secrets/ .npmrc .netrc".split()),
    "**/private/**",
    "**/config/*.secret.*",
]


def start_time(host, *flags):
    return host.time([host.boxrun, *flags, "--", "true"], runs=5)[0]


def measure(host):
    wide = repository.make(host, "wide", repository.WIDE)
    deep = repository.make(host, "deep", repository.DEEP)
    forget = f"rm -rf {host.home}/.local/state/boxrun/v1/projects"
    first = wide.time([host.boxrun, "--", "true"], runs=3, prepare=forget)[0]
    plain = start_time(wide)
    yield Comparison("100,000 files, 1,000 folders, first run", first, "a later run", plain)
    yield Comparison("100,000 files, 1,000 folders", plain, "the budget", BUDGET, target=1)
    yield Comparison("100,000 files, 6 levels", start_time(deep), "the budget", BUDGET, target=1)

    profile = host.home / "hide.toml"
    profile.write_text(f'extends = "default"\n[filesystem]\nhide = {json.dumps(PATTERNS)}\n')
    profile.chmod(0o644)
    hiding = start_time(wide, "--profile", str(profile))
    case = f"100,000 files, 1,000 folders, {len(PATTERNS)} ** patterns"
    yield Comparison(case, hiding, "no patterns", plain)
