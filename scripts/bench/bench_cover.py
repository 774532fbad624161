"""The time from the host's rename over a protected file until the box finds it covered again."""

from harness import Comparison

BUDGET = 0.050
RENAMES = 100

# Answers each line with the time at which the file was no longer writable. It sleeps between
# looks, so as not to take a core from boxrun.
IN_BOX = """
import os, sys, time
print("ready", flush=True)
for _ in sys.stdin:
    while os.access(".envrc", os.W_OK):
        time.sleep(0.0001)
    print(time.monotonic(), flush=True)
"""

ON_HOST = """
import os, subprocess, sys, time
from pathlib import Path
Path(".envrc").write_text("first")
box = subprocess.Popen(sys.argv[2:], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
box.stdout.readline()
for number in range(int(sys.argv[1])):
    Path("draft").write_text(str(number))
    # A second change before boxrun has judged the first could be the box's, and would stop it.
    time.sleep(0.05)
    renamed = time.monotonic()
    os.rename("draft", ".envrc")
    print(file=box.stdin, flush=True)
    print(float(box.stdout.readline()) - renamed)
box.stdin.close()
sys.exit(box.wait())
"""


def measure(host):
    box = [host.boxrun, "--net", "none", "--", "python3", "-c", IN_BOX]
    times = map(float, host.run("python3", "-c", ON_HOST, str(RENAMES), *box).split())
    case = f"a replaced file is covered again, worst of {RENAMES}"
    yield Comparison(case, max(times), "the budget", BUDGET, target=1)
