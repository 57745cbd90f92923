"""Planted faults: cpsmon against the baseline, which may make as many announcements."""

from collections import Counter
from itertools import product
from zlib import crc32

import numpy as np
import pandas as pd

from benchmarks.fleets import monitors
from benchmarks.fleets.cases import CASES
from benchmarks.fleets.planting import SHAPES, Fault, planted


def told_by_cpsmon(result: monitors.Result, fault: Fault) -> pd.Timestamp | None:
    """When an alert first named the unit, for an incident of the signal. A stop counts too."""
    incidents = [
        incident
        for incident in result.incidents
        if incident.subsystem == fault.unit
        and (set(incident.signals) & set(fault.signals) or incident.kind == "stopped")
        and (fault.shape == "dropout" or incident.kind != "stopped")
    ]
    times = (
        pd.Timestamp(alert.time)
        for alert in result.alerts
        if fault.unit in alert.subsystems
        and any(i.id == alert.incident or (i.group and i.group == alert.group) for i in incidents)
    )
    return next((time for time in times if fault.onset <= time <= fault.end), None)


def contest(name: str, first_seed: int) -> dict:
    """Each baseline is tried with eight lengths of window, and its best result is reported."""
    case = CASES[name]
    table = case.load()
    signals = [s for s in table.columns if s not in ("unit", "timestamp", *case.counters)]
    untouched = monitors.cpsmon(table)
    runs = []
    for seed in range(first_seed, first_seed + case.runs):
        rng = np.random.default_rng([seed, crc32(name.encode())])
        faults = case.draw(table, rng)
        runs.append((faults, planted(table, faults, rng)))
    found, missed = Counter[str](), []
    for faults, changed in runs:
        result = monitors.cpsmon(changed)
        for fault in faults:
            if told_by_cpsmon(result, fault):
                found[fault.shape] += 1
            else:
                missed.append(fault)

    best = {False: 0, True: 0}
    lengths = sorted({max(3, round(case.ticks * 1.7**-n)) for n in range(1, 9)})
    tables = [table, *(changed for _, changed in runs)]
    distances = {
        work: [monitors.Baseline.distances(each, signals, work) for each in tables]
        for work in {None, case.work}
    }
    for work, ticks, centred in product(distances, lengths, (False, True)):
        # If it does not skip idle rows, it may announce as many stops as cpsmon did too.
        budget = len(untouched.announcements() if work else untouched.alerts)
        limit = monitors.Baseline(distances[work][0], ticks, centred).limit_for(budget)
        hits = 0
        for (faults, _), changed in zip(runs, distances[work][1:], strict=True):
            told = monitors.Baseline(changed, ticks, centred).announcements(limit)
            hits += sum(
                any(
                    t.subsystem == f.unit
                    and f.signals[0] in t.signals
                    and f.onset <= t.time <= f.end
                    for t in told
                )
                for f in faults
            )
        best[centred] = max(best[centred], hits)
    return {
        "fleet": name,
        "announcements": len(untouched.announcements()),
        "planted": case.runs * case.faults,
        "cpsmon": found.total(),
        "by shape": [found[shape] for shape in SHAPES],
        "baseline": best[False],
        "baseline with hindsight": best[True],
        "missed": missed,
    }
