"""A four-node star grid under decentral smart grid control, as an endless source of rows.

Node 1 produces and nodes 2 to 4 consume. Each reacts to the price after `tau` seconds with
elasticity `g`. The grid is unstable if its delay equation has a root with a positive real part.
This is the model behind the public Electrical Grid Stability table (V. Arzamasov, 2018).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cpsmon.analysis.data.dataset import Floats

FEATURES = [f"{name}{node}" for name in ("tau", "p", "g") for node in (1, 2, 3, 4)]
TARGET = "stabf"

_NEWTON_STEPS = 14
_LONGEST_STEP = 0.15  # the roots lie close together, so a long step lands on the wrong one

Complexes = NDArray[np.complex128]


@dataclass(frozen=True)
class Physics:
    damping: float = 0.1
    line_capacity: float = 8.0
    averaging_time: float = 2.0


@dataclass(frozen=True)
class Regime:
    """The ranges from which a grid's inputs are drawn."""

    tau: tuple[float, float] = (0.5, 10.0)
    consumption: tuple[float, float] = (-2.0, -0.5)
    g: tuple[float, float] = (0.05, 1.0)

    def draw(self, rng: np.random.Generator, rows: int) -> Floats:
        consumers = rng.uniform(*self.consumption, (rows, 3))
        producer = -consumers.sum(axis=1, keepdims=True)
        tau, g = rng.uniform(*self.tau, (rows, 4)), rng.uniform(*self.g, (rows, 4))
        return np.hstack([tau, producer, consumers, g])


def stability(x: Floats, physics: Physics) -> Floats:
    """The largest real part among each row's roots; the grid is unstable where it is positive."""
    lines = np.sqrt(physics.line_capacity**2 - x[:, 5:8] ** 2)
    starts = _starting_points(lines)
    row = np.repeat(np.arange(len(x)), starts.shape[1])
    roots = starts.ravel()
    searching = np.arange(len(roots))
    with np.errstate(all="ignore"):  # a start that diverges is simply never accepted
        for _ in range(_NEWTON_STEPS):
            rows = row[searching]
            step = _newton_step(roots[searching], x[rows, :4], x[rows, 8:], lines[rows], physics)
            length = np.abs(step)
            roots[searching] -= step * np.minimum(1, _LONGEST_STEP / length)
            searching = searching[length > 1e-5]
    real = np.nan_to_num(roots.real, nan=-np.inf)
    real[searching] = -np.inf
    largest: Floats = real.reshape(starts.shape).max(axis=1)
    return largest


def labels(x: Floats, physics: Physics) -> NDArray[Any]:
    return np.where(stability(x, physics) > 0, "unstable", "stable")


def _starting_points(lines: Floats) -> Complexes:
    """Either side of each natural frequency of the uncontrolled grid, and six slow ones."""
    laplacian = np.zeros((len(lines), 4, 4))
    laplacian[:, 0, 0] = lines.sum(axis=1)
    laplacian[:, 0, 1:] = laplacian[:, 1:, 0] = -lines
    laplacian[:, [1, 2, 3], [1, 2, 3]] = lines
    natural = np.sqrt(np.linalg.eigvalsh(laplacian)[:, 1:])
    slow = np.broadcast_to(np.linspace(0.15, 1.4, 6), (len(lines), 6))
    points: Complexes = 1j * np.hstack([natural + 0.03, natural - 0.03, slow])
    return points


def _newton_step(
    root: Complexes, tau: Floats, g: Floats, lines: Floats, physics: Physics
) -> Complexes:
    """Newton's step on det / root, which leaves out the trivial root at zero."""
    s, span = root[:, None], physics.averaging_time
    delayed, tail = g / span * np.exp(-s * tau), np.exp(-s * span)
    node = s * (s + physics.damping) + delayed * (1 - tail)
    node_slope = 2 * s + physics.damping + delayed * ((tau + span) * tail - tau)
    # A star's determinant is the consumers' diagonal times the producer's Schur complement.
    consumers = lines + node[:, 1:]
    coupling = lines / consumers
    producer = node[:, 0] + (lines * (1 - coupling)).sum(axis=1)
    producer_slope = node_slope[:, 0] + (coupling**2 * node_slope[:, 1:]).sum(axis=1)
    others = (node_slope[:, 1:] / consumers).sum(axis=1) - 1 / root
    step: Complexes = producer / (producer_slope + producer * others)
    return step
