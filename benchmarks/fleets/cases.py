"""The fleets, and the faults that suit each."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.fleets import simulated
from benchmarks.fleets.planting import SHAPES, Fault, places


def real(name: str) -> pd.DataFrame:
    table = pd.read_csv(Path(os.environ["CPSMON_DATA"]) / "fleets" / f"{name}.csv.gz")
    return table.assign(timestamp=pd.to_datetime(table.timestamp, utc=True))


@dataclass(frozen=True)
class Site:
    """Where a fault can be planted, with a step and a gain that are small there, but matter."""

    signals: tuple[str, ...]
    step: float
    gain: float


@dataclass(frozen=True)
class Case:
    load: Callable[[], pd.DataFrame]
    sites: tuple[Site, ...]
    ticks: int  # that a planted fault lasts
    faults: int  # in one run
    runs: int
    work: str | None = None  # for the baseline: near zero while a unit is idle
    spared: tuple[str, ...] = ()  # units with a fault of their own
    counters: tuple[str, ...] = ()

    def draw(self, table: pd.DataFrame, rng: np.random.Generator) -> list[Fault]:
        """Each shape in turn, at between two thirds and twice its site's size."""
        faults = []
        for n, place in enumerate(places(table, rng, self.faults, self.ticks, self.spared)):
            shape, site = SHAPES[n % len(SHAPES)], self.sites[rng.integers(len(self.sites))]
            size = (site.gain if shape == "gain" else site.step) * 2 / 3 * 3 ** rng.random()
            faults.append(Fault(shape, place[0], site.signals, size, *place[1:]))
        return faults


_CELL = (Site(("voltage_v",), -0.025, -0.007),)
_TURBINE = tuple(
    Site((f"{name}_Temp_Avg",), step, step / level)
    for name, step, level in [
        ("Gear_Oil", 3, 48),
        ("Gear_Bear", 4, 52),
        ("Gen_Bear2", 6, 43),
        ("Cont_VCP", 3, 40),
        ("Spin", 2, 23),
    ]
)
_WIND = (Site(("outdoor_temp_c",), 1, 0.08), Site(("wind_speed_ms",), -0.8, -0.15))
_INVERTER = (Site(("ac_power", "dc_power"), -30, -0.05),)
_BEARING = (Site(("rms", "deviation"), 0.005, 0.06),)
_PLANT = simulated.solar_plant(0)

CASES = {
    "cells_a": Case(lambda: real("cells_a"), _CELL, 600, 10, 3, spared=("cell82",)),
    "cells_b": Case(lambda: real("cells_b"), _CELL, 600, 10, 3),
    "turbines_daily": Case(lambda: real("turbines_daily"), _TURBINE, 60, 5, 8, "Grd_Prod_Pwr_Avg"),
    "wind_2014": Case(lambda: real("wind_2014"), _WIND, 1008, 15, 2, "power_kw"),
    "solar_daily": Case(
        lambda: real("solar_daily"),
        (Site(("yield_kwh_per_kwp",), -0.25, -0.05),),
        *(40, 5, 12),
        spared=("pv20", "pv21", "pv22"),
    ),
    "solar plant": Case(
        lambda: _PLANT.table,
        *(_INVERTER, 672, 5, 6, "ac_power"),
        spared=tuple(_PLANT.weak),
        counters=("daily_yield", "total_yield"),
    ),
    "bearings": Case(lambda: simulated.bearings(0, False, 4000).table, _BEARING, 300, 5, 6),
}
