"""A repeat checkpoint of a repository of 100,000 files, beside `git status` there."""

import statistics
import time

import repository
from harness import Comparison

# The clock as the command starts, so that the look for changes at the end does not count.
UNTIL_START = 'date +%s%N; exec "$@" -- date +%s%N'


def time_to_start(host, *flags):
    def once():
        before, started = host.run("sh", "-c", UNTIL_START, "sh", host.boxrun, *flags).split()
        return (int(started) - int(before)) / 1e9

    return statistics.median(once() for _ in range(11))


def measure(host):
    large = repository.make(host, "wide", repository.WIDE)
    time.sleep(3)  # Files this new are read again by every checkpoint.
    begun = time.monotonic()
    large.run(host.boxrun, "--checkpoint", "--", "true")
    first = time.monotonic() - begun

    repeat = time_to_start(large, "--checkpoint") - time_to_start(large)
    status, whole = large.time(["git", "status"], [host.boxrun, "--checkpoint", "--", "true"], runs=2)
    yield Comparison("repeat checkpoint, 100,000 files", repeat, "git status", status, target=2)
    yield Comparison("the whole run, with the look at its end", whole, "git status", status)
    yield Comparison("the first such run", first, "git status", status)
