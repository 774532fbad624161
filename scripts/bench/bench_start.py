"""The time to start a default box and run `true`."""

import bubblewrap
from harness import Comparison


def measure(host):
    ours, same, bare = host.time(
        [host.boxrun, "--", "true"],
        bubblewrap.same_box(host, []),
        bubblewrap.BARE,
    )
    yield Comparison("boxrun -- true", ours, "bwrap, same mounts", same, target=1.25)
    yield Comparison("boxrun -- true", ours, "bwrap, bare", bare)
