"""Which peer models a cycle fits. A model is kept until its data has moved on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from cpsmon.analysis.data.dataset import Feature, Floats, Schema
from cpsmon.analysis.data.error_codes import without_error_codes
from cpsmon.analysis.evidence import FEWEST_SUBSYSTEMS
from cpsmon.analysis.relation.learning import Lesson
from cpsmon.analysis.relation.near_copies import near_copies
from cpsmon.analysis.relation.peer_model import PeerModel
from cpsmon.config.fleet import FEWEST_WINDOW_ROWS
from cpsmon.engine.cycle.snapshot import Snapshot
from cpsmon.engine.cycle.thinning import MOST_TEACHERS, by_hash
from cpsmon.engine.data.table import Rows

# The named target is worth more effort than the other watched signals, which may be many.
_ROWS_FOR_THE_TARGET, _ROWS_FOR_OTHERS = 10_000, 2000
_MOST_OTHERS = 24
# A model of a signal other than the target is kept only if its error is below this share of the
# same-time comparison's typical departure, which means half the variance.
_SHARPER = 0.7

# A model is refitted when there are `_GROWN` times as many rows to learn from, when its error on
# new rows is `_WORSE` times as large, or when it cannot judge a share `_UNKNOWN` of them.
_GROWN = 1.8
_WORSE = 1.3  # times the model's own error
_UNKNOWN = 0.1  # of the new rows


def lessons(
    snapshot: Snapshot, schema: Schema, target: str, numeric: bool
) -> Iterator[PeerModel | Lesson]:
    """For each signal of the relation check, its model or the lesson for a new one.

    `schema` is the one that the trees use. `numeric` says whether their `target` is a number.
    """
    config, teachers = snapshot.config, _teachers(snapshot)
    if len(snapshot.windows.keys() - snapshot.muted) < FEWEST_SUBSYSTEMS:
        yield from snapshot.models
        return
    before = {model.signal: model for model in snapshot.models}
    features = list(schema.features)
    if numeric and (config.features is None or target in config.features):
        features.append(Feature(target))
    others = [
        s for s in (*before, *snapshot.predictable) if s != config.target and config.watches(s)
    ]
    signals = [config.target] if config.target else []
    for signal in (*signals, *list(dict.fromkeys(others))[:_MOST_OTHERS]):
        classes = schema.classes if signal == config.target and not numeric else ()
        own = Schema(tuple(f for f in features if f.name != signal), classes)
        model = before.get(signal)
        if model and not _has_moved_on(model, own, teachers, snapshot):
            yield model
        elif found := _lesson(signal, own, teachers, model, snapshot) or model:
            yield found


def _teachers(snapshot: Snapshot) -> dict[str, Rows]:
    """Choose the windows to learn from, without doubtful ones unless those are the majority."""
    names = [name for name in snapshot.windows if name not in snapshot.muted]
    moved = snapshot.drifting | snapshot.unblamed
    for doubtful in (moved | snapshot.suspect, moved, snapshot.drifting):
        if 2 * len(doubtful.intersection(names)) <= len(names):
            names = [name for name in names if name not in doubtful]
            break
    chosen = set(sorted(names, key=by_hash)[:MOST_TEACHERS])
    return {name: snapshot.windows[name].at_work(snapshot.work) for name in names if name in chosen}


def _has_moved_on(
    model: PeerModel, schema: Schema, teachers: dict[str, Rows], snapshot: Snapshot
) -> bool:
    if model.coding.schema != schema or sum(map(len, teachers.values())) >= _GROWN * model.rows:
        return True
    new = [rows.take(rows.ids > model.newest_row) for rows in teachers.values()]
    if model.network is None:
        return False
    if snapshot.drifting.intersection(model.teachers) - teachers.keys():
        return True
    if 2 * sum(map(len, new)) < model.rows:
        return False
    x, y = _table(model.signal, schema, new)
    known = model.can_judge(x, y)
    if 1 - known.mean() > _UNKNOWN:
        return True
    return bool(model.errors(model.predict(x[known]), y[known]).mean() > _WORSE * model.error)


def _lesson(
    signal: str,
    schema: Schema,
    teachers: dict[str, Rows],
    before: PeerModel | None,
    snapshot: Snapshot,
) -> Lesson | None:
    """Gather the rows for a new model. Return None if there are too few, as after only a night."""
    named, available = signal == snapshot.config.target, sum(map(len, teachers.values()))
    started = any(model.network for model in snapshot.models)
    most = (_ROWS_FOR_THE_TARGET if named else _ROWS_FOR_OTHERS) // len(teachers)
    parts = []
    for name, rows in teachers.items():
        scored = rows.take(rows.ids <= snapshot.scored.get(name, 0)) if started else rows
        parts.append(
            scored.take(np.linspace(0, len(scored) - 1, min(most, len(scored))).astype(int))
        )
    x, y = _table(signal, schema, parts)
    owner = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    if len(y) and not schema.classes:
        y = without_error_codes(y, owner)[0]
    usable = y >= 0 if schema.classes else y == y
    if usable.sum() < 2 * FEWEST_WINDOW_ROWS or np.ptp(y[usable]) == 0:
        return None
    if not schema.classes and snapshot.config.features is None:
        copies = near_copies(np.column_stack([y, x])[usable], [signal, *schema.names])[0, 1:]
        x[:, copies & schema.numeric] = np.nan
    if not np.any(np.fmax.reduce(x) > np.fmin.reduce(x)):
        return None
    ids = np.concatenate([part.ids for part in parts])
    lesson = Lesson(
        signal,
        schema,
        tuple(teachers),
        x=x[usable],
        y=y[usable],
        owner=owner[usable],
        ids=ids[usable],
        rows=available,
        middles=None if started else _middles(snapshot),
    )
    if before and before.network:
        return replace(lesson, usual=before.usual)
    return (
        lesson
        if named
        else replace(lesson, useful_below=_SHARPER * snapshot.predictable.get(signal, 0))
    )


def _middles(snapshot: Snapshot) -> dict[str, int]:
    ids = {name: rows.at_work(snapshot.work).ids for name, rows in snapshot.windows.items()}
    return {name: int(np.median(own)) if len(own) else 0 for name, own in ids.items()}


def _table(signal: str, schema: Schema, parts: Sequence[Rows]) -> tuple[Floats, Floats]:
    x = np.vstack([rows.features(schema) for rows in parts])
    return x, np.concatenate([rows.outcomes(signal, schema.classes) for rows in parts])
