"""The time to start a default box and run `true`."""

import bubblewrap
import peers
from harness import Comparison

TARGETS = {"nono": 1 / 10, "sandbox-runtime": 1 / 50}


def measure(host):
    box = [host.boxrun, "--", "true"]
    ours, same, bare = host.time(box, bubblewrap.same_box(host, []), bubblewrap.BARE)
    yield Comparison("boxrun -- true", ours, "bwrap, bare", bare, target=1)
    yield Comparison("boxrun -- true", ours, "bwrap, same mounts", same, target=1.25)
    for name, peer in peers.commands(host, "server.test").items():
        ours, theirs = host.time(box, [*peer, "true"], runs=5, network=peers.LOOPBACK_ONLY)
        yield Comparison("boxrun -- true", ours, name, theirs, TARGETS[name.split()[0]])
