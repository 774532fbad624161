"""The same command lines through `boxrun bwrap` and through bubblewrap."""

import bubblewrap
from bench_programs import COUNT, plain_programs
from harness import Comparison

LIBRARIES = "--ro-bind /usr/lib /usr/lib --ro-bind-try /usr/lib64 /usr/lib64".split()
LINKS = "--symlink usr/lib /lib --symlink usr/lib64 /lib64".split()


def measure(host):
    least = ["--ro-bind", "/usr", "/usr", *LINKS, "true"]
    binds = [word for name in plain_programs() for word in ("--ro-bind", *[f"/usr/bin/{name}"] * 2)]
    many = ["--unshare-all", "--dev", "/dev", "--proc", "/proc", *LIBRARIES, *LINKS, *binds, "true"]
    for case, line, target in [
        ("boxrun bwrap, one bind", least, 1),
        ("boxrun bwrap, bare", bubblewrap.BARE[1:], 1),
        (f"boxrun bwrap, {COUNT} binds", many, 1 / 6),
    ]:
        ours, theirs = host.time([host.boxrun, "bwrap", *line], ["bwrap", *line], runs=30)
        yield Comparison(case, ours, "bwrap", theirs, target)
