"""What each fleet must give. Each check returns lines of a table: a question and its answer."""

import os
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from benchmarks.fleets import monitors, simulated
from benchmarks.fleets.cases import real
from benchmarks.fleets.contest import told_by_cpsmon
from benchmarks.fleets.planting import Fault, places, planted

Lines = list[tuple[str, str]]

DAY = pd.Timedelta(days=1)


def _days(span: pd.Timedelta) -> str:
    return f"{span / DAY:.1f}"


def _plant(table, rng, count, ticks, shape, signals, size, spared=()):
    faults = [
        Fault(shape, unit, signals, size, onset, end)
        for unit, onset, end in places(table, rng, count, ticks, spared)
    ]
    return faults, monitors.cpsmon(planted(table, faults, rng))


def _delays(result: monitors.Result, faults: list[Fault]) -> list[float]:
    """In days; infinite for a fault that was missed."""
    told = [(told_by_cpsmon(result, fault), fault) for fault in faults]
    return [(time - fault.onset) / DAY if time else np.inf for time, fault in told]


def cells_a(_seed: int) -> Lines:
    result = monitors.cpsmon(real("cells_a"))
    own = [alert for alert in result.alerts if alert.subsystems == ("cell82",)]
    still_open = any(i.subsystem == "cell82" and i.resolved is None for i in result.incidents)
    return [
        ("First in the ranking", f"{result.ranking[0].subsystem}, open at the end: {still_open}"),
        ("cell82's announcements", ", ".join(f"{a.change} {a.time[:10]}" for a in own)),
        ("Other announcements", f"{len(result.announcements()) - len(own)}"),
    ]


def cells_b(seed: int) -> Lines:
    table = real("cells_b")
    rng = np.random.default_rng(seed)
    faults, result = _plant(table, rng, 10, 600, "step", ("voltage_v",), -0.025)
    return [
        ("Planted 25 mV found", f"{sum(np.isfinite(_delays(result, faults)))} of {len(faults)}"),
        ("Announcements, untouched", f"{len(monitors.cpsmon(table).announcements())}"),
    ]


def turbines_daily(seed: int) -> Lines:
    table = real("turbines_daily")
    result = monitors.cpsmon(table)
    logbook = pd.read_csv(Path(os.environ["CPSMON_DATA"]) / "fleets" / "turbines_logbook.csv")
    entries = list(zip(logbook.unit, pd.to_datetime(logbook.logged), strict=True))
    # A day's mean is known only when the day is over.
    told = [(n, pd.Timestamp(a.time) + DAY) for a in result.announcements() for n in a.subsystems]
    start, span = table.timestamp.min(), table.timestamp.max() - table.timestamp.min() + DAY

    def warned(warnings) -> int:
        return sum(
            any(name == unit and logged - 60 * DAY <= time <= logged for name, time in warnings)
            for unit, logged in entries
        )

    # By chance: the same announcements, moved round the two years by a random number of days.
    shifts = np.random.default_rng(seed).integers(1, span.days, 500)
    chance = [warned([(n, start + (t - start + s * DAY) % span) for n, t in told]) for s in shifts]
    trafo = [a.time[:10] for a in result.alerts if a.subsystem == "T07" and "Trafo" in a.summary]
    return [
        ("T07's transformer announced", ", ".join(trafo) or "never"),
        ("Entries warned of within 60 days", f"{warned(told)} of {len(entries)}"),
        (
            "The same by chance",
            f"{np.mean(chance):.1f}",
        ),
        ("Announcements a turbine-year", f"{len(result.announcements()) / 8:.1f}"),
    ]


def wind_2014(seed: int) -> Lines:
    table = real("wind_2014")
    alerts = monitors.cpsmon(table).announcements()
    failed = [a for a in alerts if a.signal == "outdoor_temp_c" and a.time.startswith("2014-06-0")]
    faults, result = _plant(
        table, np.random.default_rng(seed), 12, 720, "step", ("outdoor_temp_c",), 1
    )
    delays = _delays(result, faults)
    return [
        ("The failed thermometer", ", ".join(f"{a.subsystem} {a.time[:16]}" for a in failed[:1])),
        (
            "Planted 1 K found within two days",
            f"{sum(d <= 2 for d in delays)} of {len(delays)}, median {median(delays):.1f} days",
        ),
        (
            "Other announcements a turbine-quarter",
            f"{(len(alerts) - len(failed)) / (4 * 8 / 3):.2f}",
        ),
    ]


def solar_daily(seed: int) -> Lines:
    table, signal = real("solar_daily"), ("yield_kwh_per_kwp",)
    timely = dated = sized = count = 0
    for run in range(30):
        rng = np.random.default_rng([seed, run])
        faults, result = _plant(table, rng, 2, 60, "gain", signal, -0.05, ("pv20", "pv21", "pv22"))
        for fault, delay in zip(faults, _delays(result, faults), strict=True):
            count += 1
            if delay <= 10:
                own = [i for i in result.incidents if i.subsystem == fault.unit]
                incident = [i for i in own if pd.Timestamp(i.fired) <= fault.onset + 10 * DAY][-1]
                timely += 1
                dated += abs(pd.Timestamp(incident.began) - fault.onset) <= DAY
                sized += abs(incident.relative / -0.05 - 1) <= 0.2
    years = table.unit.nunique() * table.timestamp.nunique() / 365
    return [
        ("Planted 5% losses found within ten days", f"{timely} of {count}"),
        ("Of those, onset within a day; size within a fifth", f"{dated}; {sized}"),
        (
            "Announcements a system-year",
            f"{len(monitors.cpsmon(table).announcements()) / years:.2f}",
        ),
    ]


def solar_plants(seed: int) -> Lines:
    weak, losses, errors, others, stops = [], [], [], [], []
    for run in range(seed, seed + 4):
        plant = simulated.solar_plant(run)
        rng, signals = np.random.default_rng(run), ("ac_power", "dc_power")
        faults, result = _plant(plant.table, rng, 2, 672, "gain", signals, -0.15, tuple(plant.weak))
        whole = simulated.START, plant.table.timestamp.max()
        weak += _delays(result, [Fault("gain", n, signals, 0, *whole) for n in plant.weak])
        losses += _delays(result, faults)
        known = {*plant.weak, *(fault.unit for fault in faults)}
        others.append(sum(not set(a.subsystems) <= known for a in result.announcements()))

        plant = simulated.solar_plant(run, bad=True)
        result = monitors.cpsmon(plant.table)
        totals = {r.subsystem: r.total for r in result.ranking if r.signal == "ac_power"}
        worst = sorted(plant.lost_kwh, key=plant.lost_kwh.get)[-4:]
        errors += [abs(-totals[name] / plant.lost_kwh[name] - 1) for name in worst]
        others.append(len(result.announcements()))
        stops.append(len(result.alerts) - len(result.announcements()))
    return [
        ("Days to name a weak inverter, at most", f"{max(weak):.1f} ({len(weak)} inverters)"),
        ("Days to name a 15% loss, at most", f"{max(losses):.1f} ({len(losses)} losses)"),
        ("Error in the four worst inverters' lost energy, at most", f"{max(errors):.1%}"),
        ("Other announcements a plant in 34 days, at most", f"{max(others)}"),
        ("Announcements of stops and silence in a bad plant", f"{min(stops)} to {max(stops)}"),
    ]


def bearings(seed: int) -> Lines:
    shafts = [simulated.bearings(run) for run in range(seed, seed + 10)]
    results = [monitors.cpsmon(shaft.table) for shaft in shafts]
    first = [
        (shaft.failing,) == result.alerts[0].subsystems == (result.ranking[0].subsystem,)
        for shaft, result in zip(shafts, results, strict=True)
    ]
    ahead = [
        shaft.table.timestamp.max() - pd.Timestamp(result.alerts[0].time)
        for shaft, result in zip(shafts, results, strict=True)
    ]
    healthy = [simulated.bearings(run, fails=False).table for run in range(seed, seed + 10)]
    return [
        ("The failing bearing announced first and ranked first", f"{sum(first)} of {len(first)}"),
        ("Days before it failed", f"{_days(min(ahead))} to {_days(max(ahead))}"),
        (
            "Announcements on ten healthy shafts",
            f"{sum(len(monitors.cpsmon(t).alerts) for t in healthy)}",
        ),
    ]


TARGETS: dict[str, Callable[[int], Lines]] = {
    "wind_2014": wind_2014,
    "cells_a": cells_a,
    "cells_b": cells_b,
    "turbines_daily": turbines_daily,
    "solar_daily": solar_daily,
    "solar plant": solar_plants,
    "bearings": bearings,
}
