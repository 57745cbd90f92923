"""Ten grids. Three run in another regime, and one loses line capacity."""

import itertools
from collections.abc import Iterator

import numpy as np

from cpsmon.demo.grid import FEATURES, TARGET, Physics, Regime, labels
from cpsmon.demo.scenario import Scenario, Step

_HEAVY_LOAD = Regime(tau=(0.5, 6.0), consumption=(-2.0, -1.3))
_REGIMES = {str(n): _HEAVY_LOAD if n >= 8 else Regime() for n in range(1, 11)}
_FAULTY, _FAULT = "3", Physics(line_capacity=4.0)
_ROWS_A_STEP, _HEAD_START = 12, 600
_FAULT_STEPS = range(48, 720)  # from 12 seconds to 3 minutes into each round
_ROUND_STEPS = 1200
_NEWS = {
    _FAULT_STEPS.start: "One grid's lines have just lost half their capacity.",
    _FAULT_STEPS.stop: "The lines have been repaired.",
}


def _steps(rng: np.random.Generator) -> Iterator[Step]:
    for step in itertools.count():
        phase, sent = step % _ROUND_STEPS, {}
        for name, regime in _REGIMES.items():
            x = regime.draw(rng, _ROWS_A_STEP if step else _HEAD_START).round(4)
            physics = _FAULT if name == _FAULTY and phase in _FAULT_STEPS else Physics()
            sent[name] = rows = [
                {**dict(zip(FEATURES, values, strict=True)), TARGET: label}
                for values, label in zip(x.tolist(), labels(x, physics).tolist(), strict=True)
            ]
            if step > 40 and step % 4 == 0:  # a row without its target, for the ensemble to predict
                del rows[-1][TARGET]
        yield Step(sent, _NEWS.get(phase))


GRIDS = Scenario(
    "grid",
    {"topic": "cps/{subsystem}/telemetry", "target": TARGET, "retrain_every": "3s"},
    "Ten simulated grids",
    _steps,
)
