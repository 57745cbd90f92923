"""Fleets whose real counterparts have no open licence, with their awkward traits kept."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.signal import lfilter

START = pd.Timestamp("2026-05-15", tz="UTC")


def wander(rng: np.random.Generator, shape: tuple[int, ...], ticks: float) -> np.ndarray:
    """Noise of deviation 1 that resembles itself for about `ticks`, along the first axis."""
    keep = np.exp(-1 / ticks)
    noise = rng.normal(size=shape)
    noise[1:] *= np.sqrt(1 - keep**2)
    return lfilter([1], [1, -keep], noise, axis=0)


def long_table(times: pd.DatetimeIndex, units: list[str], **signals: np.ndarray) -> pd.DataFrame:
    """Each signal has a row a time and a column a unit."""
    index = pd.MultiIndex.from_product([times, units], names=["timestamp", "unit"])
    return pd.DataFrame({name: v.ravel() for name, v in signals.items()}, index).reset_index()


@dataclass(frozen=True)
class SolarPlant:
    table: pd.DataFrame
    weak: list[str]
    lost_kwh: dict[str, float]  # against a typical inverter that never trips, while it sent rows


def solar_plant(seed: int, bad: bool = False, days: int = 34, size: int = 22) -> SolarPlant:
    """Two inverters are 7 and 8% weak. In a `bad` plant none is, but all of them trip."""
    rng, shape = np.random.default_rng([seed, bad]), (days * 96, size)
    hour = (np.arange(shape[0]) % 96 / 4)[:, None]
    clear = np.sin(np.pi * (hour - 6) / 12.5).clip(0) ** 1.3
    cloudiness = rng.uniform(0, 0.7, days).repeat(96)[:, None]
    sky = clear * (1 - cloudiness / (1 + np.exp(-2 * wander(rng, (shape[0], 1), 4))))
    gain = rng.normal(1, 0.01, size)
    weak = [] if bad else rng.choice(size, 2, replace=False).tolist()
    gain[weak] = [0.93, 0.92][: len(weak)]
    # Clouds pass over one inverter at a time, and each array faces a little east or west.
    local = (
        1 + rng.normal(size=shape) * (0.01 + 0.12 * cloudiness) + 0.005 * wander(rng, shape, 200)
    )
    facing = 1 + rng.normal(0, 0.02, size) * (hour - 12.25) / 6
    possible = 1300 * sky * local * facing
    dc = possible * gain
    sent = rng.random((shape[0], 1)).repeat(size, axis=1) > 0.02
    if bad:
        proneness = rng.uniform(0.1, 0.55, size)
        for day in np.flatnonzero((cloudiness[::96, 0] < 0.45) & (rng.random(days) < 0.8)):
            start = day * 96 + rng.integers(38, 48)
            for unit in np.flatnonzero(rng.random(size) < proneness):
                dc[start + rng.integers(3) : start + rng.integers(8, 20), unit] = 0
        sent[6 * 96 : 14 * 96, rng.choice(size, 4, replace=False)] = False
    ac = dc * 0.977 * rng.normal(1, 0.001, shape)
    units = [f"inv{number:02}" for number in range(1, size + 1)]
    table = long_table(
        pd.date_range(START, periods=shape[0], freq="15min"),
        units,
        dc_power=dc.round(1),
        ac_power=ac.round(1),
        daily_yield=(ac / 4).reshape(days, 96, size).cumsum(axis=1).round(1),
        total_yield=(rng.uniform(6e6, 7.5e6, size) + (ac / 4).cumsum(axis=0)).round(),
    )
    lost = ((0.977 * np.median(possible * gain, axis=1, keepdims=True) - ac) * sent).sum(axis=0) / 4
    return SolarPlant(
        table[sent.ravel()].reset_index(drop=True),
        [units[unit] for unit in weak],
        dict(zip(units, lost.tolist(), strict=True)),
    )


@dataclass(frozen=True)
class Shaft:
    table: pd.DataFrame
    failing: str | None
    onset: pd.Timestamp


def bearings(seed: int, fails: bool = True, ticks: int = 984) -> Shaft:
    """Four bearings. One rises by 10%, and reaches ten times its level three days later."""
    rng, shape = np.random.default_rng(seed), (ticks, 4)
    failing, onset = int(rng.integers(4)), ticks - 432
    progress = ((np.arange(ticks) - onset) / 432).clip(0)[:, None]
    damage = (
        np.where(progress > 0, 1.1 * (10 / 1.1) ** progress**3, 1) if fails else 1 + 0 * progress
    )
    # The shaft carries some of it to the neighbours.
    felt = 1 + (damage - 1) * np.where(np.arange(4) == failing, 1, rng.uniform(0.05, 0.15, 4))
    level = rng.uniform(0.055, 0.11, 4) * (1 + 0.008 * wander(rng, shape, 100))
    rms = level * felt * rng.normal(1, 0.015, shape)
    kurtosis = rng.uniform(3.1, 4.2, 4) + 1.5 * np.log(felt) + rng.gamma(2, 0.06, shape)
    times = pd.date_range(START, periods=ticks, freq="10min")
    table = long_table(
        times,
        [f"b{number}" for number in range(1, 5)],
        rms=rms.round(5),
        deviation=(rms * rng.normal(0.999, 0.0005, shape)).round(5),
        peak=(rms * (kurtosis + rng.gumbel(1, 0.4, shape))).round(3),
        kurtosis=kurtosis.round(3),
    )
    return Shaft(table, f"b{failing + 1}" if fails else None, times[onset])
