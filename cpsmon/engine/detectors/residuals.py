"""From new rows to the steps that the relation check judges.

A step holds a few rows of each subsystem, since one label says almost nothing by itself. Rows are
dealt to steps in their order, not by their times, so a wrong clock does not hide a subsystem.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import orjson

from cpsmon.analysis.data.dataset import Bools, Floats, Ints
from cpsmon.analysis.evidence import FEWEST_SUBSYSTEMS, Measure
from cpsmon.analysis.peers.scales import Scales
from cpsmon.analysis.relation.peer_model import LEAST_PROBABILITY, PeerModel
from cpsmon.engine.data.panel import Layout
from cpsmon.engine.data.signal_roles import BARELY_AT_WORK, WIDE_SWING
from cpsmon.engine.data.table import Rows, Work

ROWS_A_STEP = 4

_WRONG_LABELS = 0.1  # the share of wrong labels that the loss is most sensitive to
_MOST_CLASSES = 12  # classes that get a column each; the loss covers the rest
# The smallest departures that matter. A limit is twice its floor unless there is next to no noise.
_LEAST_SHARE = 0.03  # of the rows, for a class
_LEAST_LOSS = 0.04
_LEAST_SHIFT = 0.015  # of a number's size
# This replaces `_LEAST_SHIFT` for a signal that is not the named target. It is larger because,
# among dozens of signals, some always wander with the seasons.
_LEAST_UNASKED = 0.05


class Column(NamedTuple):
    """One thing that is measured about a signal."""

    signal: str
    measure: Measure
    decision: str | None = None  # the class whose share it is

    @property
    def name(self) -> str:
        return orjson.dumps(tuple(self)).decode()

    @classmethod
    @lru_cache(maxsize=1000)
    def named(cls, name: str) -> Self:
        return cls(*orjson.loads(name))


def columns_of(model: PeerModel, target: str | None) -> list[Column]:
    """List what is measured about a model's signal.

    Of two classes only the second has a column, because the first one's would mirror it.
    """
    signal, classes = model.signal, model.coding.schema.classes
    shown = (classes[1:] if len(classes) == 2 else classes[:_MOST_CLASSES]) or (None,)
    loss = [Column(signal, "loss")] * (signal == target)
    return [*(Column(signal, "residual", decision) for decision in shown), *loss]


def scales_of(models: Sequence[PeerModel], target: str | None) -> Scales:
    rows = []
    for model in models:
        (low, high), classes = model.usual, bool(model.coding.schema.classes)
        proportional = -0.05 * high < low < WIDE_SWING * high
        # The floor is a share of the usual high for a signal that falls to near zero, such as a
        # yield. For any other, such as a mains voltage, it is a share of the usual range.
        least = _LEAST_SHIFT if model.signal == target else _LEAST_UNASKED
        shift = least * (high if proportional else high - low) + 1e-100
        for column in columns_of(model, target):
            # The range is infinite, so that no share of wrong labels is critical from the start.
            if classes:
                floor = _LEAST_LOSS if column.measure == "loss" else _LEAST_SHARE
                rows.append((True, False, 0.0, np.inf, floor))
            elif column.measure == "loss":
                rows.append((True, False, low, high, max(2 * shift, model.error)))
            else:
                rows.append((False, proportional, low, high, shift))
    fixed_gain, proportional_, lows, highs, floors = map(np.array, zip(*rows, strict=True))
    return Scales(
        watched=np.ones(len(rows), dtype=bool),
        fixed_gain=fixed_gain,
        counted=np.isinf(highs),
        proportional=proportional_,
        low=lows,
        high=highs,
        floor=floors,
    )


@dataclass(frozen=True)
class Steps:
    """Arrays are by step and subsystem, and the first three then by column."""

    observed: Floats
    predicted: Floats
    rows: Floats  # how many rows could be judged
    last_id: Ints  # 0 where the subsystem has no row
    at_work: Floats  # the share of the subsystem's rows in which it was at work
    time: Floats  # by step, the median time of the subsystems' first rows


def deal(new: Mapping[str, Rows]) -> dict[str, Ints]:
    """Assign each subsystem's oldest new rows to steps. The rows that are left over wait.

    There are as many steps as a typical subsystem can fill. A slower one is missing from some, and
    a faster one has more rows in each.
    """
    counts = sorted(len(rows) for rows in new.values() if len(rows))
    if len(counts) < FEWEST_SUBSYSTEMS:
        return {}
    typical = counts[(len(counts) - 1) // 2]
    steps, dealt = typical // ROWS_A_STEP, {}
    for name, rows in new.items():
        used = round(len(rows) * steps * ROWS_A_STEP / typical)
        if filled := min(steps, (used + 1) // ROWS_A_STEP):
            dealt[name] = (np.arange(used) * filled // used + 1) * steps // filled - 1
    return dealt


def measured(
    models: Sequence[PeerModel],
    target: str | None,
    layout: Layout,
    new: Mapping[str, Rows],
    work: Work | None,
) -> Steps | None:
    """Measure the new rows against the models, step by step. Return None if they fill no step.

    For a numeric signal, the loss is the scatter of its errors within the step.
    """
    if not (dealt := deal(new)):
        return None
    parts = [new[name].take(slice(len(steps))) for name, steps in dealt.items()]
    step, rows = np.concatenate(list(dealt.values())), Rows.joined(parts)
    owner = np.repeat([layout.row[name] for name in dealt], list(map(len, parts)))
    shape = (int(step.max()) + 1, len(layout.subsystems))
    cell = step * shape[1] + owner

    def sums(values: Floats | Bools) -> Floats:
        return np.bincount(cell, values, shape[0] * shape[1]).reshape(shape).astype(float)

    ids = {name: part.ids for name, part in zip(dealt, parts, strict=True)}
    found, working = [], rows.is_at_work(work)
    for model in models:
        schema = model.coding.schema
        x, y = rows.features(schema), rows.outcomes(model.signal, schema.classes)
        predicted, known = model.predict(x, ids), model.can_judge(x, y)
        low, high = model.usual
        if not schema.classes:
            known &= working & ~((low > -0.05 * high) & (predicted[:, 0] < BARELY_AT_WORK * high))
            y = y.clip(2 * low - high, 2 * high - low)
        y, count = np.where(known, y, 0), sums(known)
        for column in columns_of(model, target):
            pair = _row_by_row(column, model, predicted, y)
            means = [sums(values * known) / count for values in pair]
            if column.measure == "loss" and not schema.classes:
                spread = sums(known * (pair[0] - means[0].ravel()[cell]) ** 2) / (count - 1)
                means[0] = np.sqrt(spread)
            found.append([*means, count])
    last_id, first = np.zeros(shape, dtype=np.intp), np.full(shape, np.nan)
    np.maximum.at(last_id.ravel(), cell, rows.ids)
    np.fmin.at(first.ravel(), cell, rows.time)
    observed, predicted, counts = np.transpose(found, (1, 2, 3, 0))
    at_work = np.nan_to_num(sums(working) / sums(np.ones(len(cell))))
    return Steps(observed, predicted, counts, last_id, at_work, np.nanmedian(first, axis=1))


def _row_by_row(
    column: Column, model: PeerModel, predicted: Floats, y: Floats
) -> tuple[Floats, Floats]:
    """What was observed, and what the model expects of it."""
    classes = model.coding.schema.classes
    if column.decision is not None:
        index = classes.index(column.decision)
        return (y == index) * 1.0, predicted[:, index]
    if column.measure == "residual":
        return y, predicted[:, 0]
    if not classes:
        return y - predicted[:, 0], np.zeros(len(y))
    # The loss says how much likelier a label would be if some labels were wrong, so a near miss
    # hardly counts. The loss that the model expects is returned too and later subtracted, because
    # inputs that are hard to predict are not the subsystem's fault.
    likely = np.column_stack([predicted, np.zeros(len(y))]).clip(LEAST_PROBABILITY)
    loss = np.log(1 - _WRONG_LABELS + _WRONG_LABELS * (1 - likely) / likely / (len(classes) - 1))
    return loss[np.arange(len(y)), y.astype(np.intp)], (predicted * loss[:, :-1]).sum(axis=1)
