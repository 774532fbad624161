"""Runs in a box, and prints its walls so that two boxes can be compared."""

import ctypes
import os
import struct

LANDLOCK_CREATE_RULESET, LANDLOCK_RESTRICT_SELF, MAKE_BLOCK_DEVICE = 444, 446, 1 << 11


def spare_landlock_layers():
    """A process can have 16, and nothing else shows how many it has."""
    call, rules = ctypes.CDLL(None).syscall, struct.pack("Q", MAKE_BLOCK_DEVICE)
    ruleset = call(LANDLOCK_CREATE_RULESET, rules, ctypes.c_size_t(len(rules)), 0)
    return sum(call(LANDLOCK_RESTRICT_SELF, ruleset, 0) == 0 for _ in range(16))


print("box", os.environ["BOXRUN"])
print("descriptors", os.listdir("/proc/self/fd"))
for line in open("/proc/self/status"):
    if line.startswith(("Cap", "NoNewPrivs", "Seccomp")):
        print(line.strip())
for mount in sorted(line.split()[4:6] for line in open("/proc/self/mountinfo")):
    print(*mount)
# A box that is stopped must have said all this before it changed a file.
print("spare Landlock layers", spare_landlock_layers(), flush=True)
with open("notes", "w") as notes:
    notes.write("later\n")
os.remove("deep/" * 40 + "file")
