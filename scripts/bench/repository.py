"""Large git repositories to measure in."""

import copy
import itertools
import os

# Each layout has 100,000 files: the number of folders in a folder at each level, then the number
# of files in each of the deepest.
WIDE = (1000, 100)
DEEP = (4, 5, 5, 5, 5, 4, 10)


def make(host, name, layout):
    """A `Host` like `host`, whose project is a new repository with every file committed."""
    large = copy.copy(host)
    large.project = host.home / name
    host.run("mkdir", str(large.project))
    owner = large.project.stat()

    *levels, files = layout
    for indexes in itertools.product(*map(range, levels)):
        folder = large.project.joinpath(*(f"dir{n}" for n in indexes))
        folder.mkdir(parents=True)
        for n in range(files):
            os.mknod(folder / f"file{n}.txt", 0o644)
    if owner.st_uid != os.geteuid():
        for path in large.project.rglob("*"):
            os.chown(path, owner.st_uid, owner.st_gid)

    large.commit_all()
    return large
