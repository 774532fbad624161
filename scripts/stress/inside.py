"""The first process of a scenario's namespaces. When it ends, so does all that it started."""

import importlib
import os
import sys
import traceback
from pathlib import Path

from ground import Site


def main(name, seed, boxes):
    if os.getpid() != 1 or os.geteuid() == 0:
        sys.exit("stress: start this through scripts/stress/run")
    site = Site(Path.home().parent, int(seed), int(boxes))
    try:
        importlib.import_module(f"stress_{name}").endure(site)
    except Exception:
        site.fault("the scenario broke off", traceback.format_exc())
    for fault, details in site.faults.items():
        print(f"  FAULT, {len(details)} times: {fault}\n    {details[0]}")
    print("  failed" if site.faults else "  passed")


if __name__ == "__main__":
    main(*sys.argv[1:])
