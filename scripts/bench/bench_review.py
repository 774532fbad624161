"""The time to start a box in review, in a repository of 100,000 tracked files."""

import repository
from harness import Comparison

ALLOWANCE = 0.010


def measure(host):
    large = repository.make(host, "reviewed", repository.WIDE)
    boxes = ([host.boxrun, "--workspace", mode, "--", "true"] for mode in ("live", "review"))
    live, review = large.time(*boxes, runs=20)
    case = "a review box, 100,000 files"
    yield Comparison(case, review, "a live one", live)
    yield Comparison(case, review, "a live one and 10 ms", live + ALLOWANCE, target=1)
