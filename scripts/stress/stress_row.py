"""Boxes one after another: nine in ten in one project, and the rest spread over many."""

from statistics import median

import aftermath
from ground import Project, timed

OTHERS = 50


def endure(site):
    main, *others = [Project(site, site.home / f"project{n}") for n in range(1 + OTHERS)]
    times = {"--no-checkpoint": [], "--checkpoint": []}
    for _ in range(site.boxes):
        project = main if site.dice.random() < 0.9 else site.dice.choice(others)
        flag = "--checkpoint" if site.dice.random() < 0.1 else "--no-checkpoint"
        times[flag].append(timed(lambda: project.box(flag)))
    for flag, samples in times.items():
        tenth = len(samples) // 10 + 1
        first, last = (median(part) * 1000 for part in (samples[:tenth], samples[-tenth:]))
        medians = f"median {first:.1f} ms in the first tenth, {last:.1f} ms in the last"
        site.say(f"{len(samples):,} boxes with {flag}: {medians}")
    aftermath.check(site, main, *others)
