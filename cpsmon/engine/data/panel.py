"""From a tick's rows to one array of subsystems and signals, in the form that can be compared."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np

from cpsmon.analysis.data.dataset import Bools, Floats, Ints
from cpsmon.analysis.evidence import FEWEST_SUBSYSTEMS
from cpsmon.analysis.peers.arrays import Array, Shape, reservoir_slot
from cpsmon.analysis.peers.groups import large_groups, medians_within
from cpsmon.config.fleet import FleetConfig
from cpsmon.engine.data.columns import Column
from cpsmon.engine.data.error_codes import CODE
from cpsmon.engine.data.signal_kinds import Moves
from cpsmon.engine.data.signal_roles import BARELY_AT_WORK, IDLE, Roles, assign_roles
from cpsmon.engine.data.ticks import Cadence, Waiting

_SAMPLE = 512  # rows, for the signals' ranges and correlations
_SAMPLED_A_TICK = 4
# Peers are clearly at work above this share of the work signal's usual high. Below it, as in a calm
# or at dawn, some subsystems start before others.
_CLEARLY_AT_WORK = 0.1
# A counter gives no rate over a gap of more than this many intervals, because that rate would not
# describe the present tick.
_LONGEST_STEP = 3
# A reading is wild if it lies this many times the signal's usual range or size from the peers'.
_WILD = 50


@dataclass(frozen=True)
class Layout:
    subsystems: tuple[str, ...] = ()
    signals: tuple[str, ...] = ()

    @property
    def shape(self) -> Shape:
        return len(self.subsystems), len(self.signals)

    @cached_property
    def row(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.subsystems)}

    @cached_property
    def column(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.signals)}

    def series(self, subsystem: str, signal: str) -> tuple[int, int]:
        return self.row[subsystem], self.column[signal]

    def positions_in(self, old: Self) -> tuple[Ints, Ints]:
        """Where each subsystem and each signal was, or -1."""
        rows = np.array([old.row.get(name, -1) for name in self.subsystems], dtype=np.intp)
        return rows, np.array([old.column.get(name, -1) for name in self.signals], dtype=np.intp)


@dataclass(frozen=True)
class Tick:
    """What every detector of ticks is shown. Arrays are by subsystem, and then by signal."""

    config: FleetConfig
    roles: Roles
    time: float  # of its first row
    interval: float
    hours: Floats  # the time that each subsystem's reading stands for; 0 if it sent no row
    rows: Ints  # how many rows each subsystem sent
    readings: Floats  # as they were sent
    present: Bools  # a reading, or text in a field of text
    coded: Bools  # an error code in place of a reading
    values: Floats  # counters as rates, and angles on the same turn as the peers'
    typical: Floats  # the median of the others at work, within its named group if it has one
    comparable: Bools  # false where being idle accounts for the value
    spike: Bools  # a lone reading so wild that no sum should hold it
    idle: Bools
    resting: Bools  # idle, or in a fleet that is barely at work
    peers_work: bool  # enough of the fleet is clearly at work for an idle subsystem to stand out
    trusted: Bools  # may serve as a peer


@dataclass
class Latest:
    """Each series' last reading."""

    reading: Array
    time: Array
    wild: Array

    @classmethod
    def empty(cls, shape: Shape) -> Self:
        return cls(np.full(shape, np.nan), np.full(shape, np.nan), np.zeros(shape, dtype=bool))


@dataclass
class Signals:
    """What has been learned about the fleet's signals. The store keeps this."""

    moves: dict[str, Moves] = field(default_factory=dict)
    # By signal, this holds a sample of its values. Entry n of every signal comes from the same row.
    samples: dict[str, Array] = field(default_factory=dict)
    sampled: int = 0
    work: str = ""
    # Ticks that have not been learned from yet: their readings, steps, values and texts.
    unlearned: list[Array] = field(default_factory=list)

    def roles(self, layout: Layout, config: FleetConfig) -> Roles:
        names = layout.signals
        moves = [self.moves.setdefault(name, Moves()) for name in names]
        columns = [self.samples.setdefault(name, np.full(_SAMPLE, np.nan)) for name in names]
        sample = np.array(columns).reshape(len(names), _SAMPLE).T
        roles = assign_roles(names, moves, sample, config, self.work)
        self.work = "" if roles.work is None else names[roles.work]
        return roles

    def learn(self, layout: Layout, config: FleetConfig) -> list[str]:
        """Learn the signals' kinds and ranges from the ticks in `unlearned`.

        Returns the signals whose past is void, because they are now compared in another way.
        """
        if not self.unlearned:
            return []
        ticks, self.unlearned = self.unlearned, []
        rows = np.concatenate([values[~np.isnan(read).all(axis=1)] for read, _, values, _ in ticks])
        taken = min(len(rows), _SAMPLED_A_TICK * len(ticks))
        rows = rows[np.random.default_rng(self.sampled).permutation(len(rows))[:taken]]
        slots = reservoir_slot(self.sampled + np.arange(taken), _SAMPLE)
        self.sampled += taken
        void = []
        for signal, name in enumerate(layout.signals):
            moves, sample = self.moves[name], self.samples[name]
            # One signal is stacked at a time, because a large fleet has no memory for them all.
            readings, steps, _, texts = np.stack([tick[..., signal] for tick in ticks], axis=1)
            moves.add(readings, steps, int(texts.sum()))
            sample[slots[slots < _SAMPLE]] = rows[slots < _SAMPLE, signal]
            before, moves.kind = moves.kind, moves.decide(name, _is_a_quantity(name, config))
            if name in config.categorical or (name, "class") == (config.target, config.target_type):
                moves.kind = "text" if moves.kind == "text" else "code"
            dropped = before in ("level", "angle") and moves.kind in ("code", "text")
            if dropped or (before == "counter") != (moves.kind == "counter"):
                void.append(name)
                sample[:] = np.nan
            # Lower the count, so that new rows soon replace those sampled under the old kind.
            if before != moves.kind:
                self.sampled = min(self.sampled, _SAMPLE)
        return void


def _is_a_quantity(name: str, config: FleetConfig) -> bool:
    listed = isinstance(config.watch, tuple) and name in config.watch
    return listed or (name, "number") == (config.target, config.target_type)


def new_signals(rows: Sequence[Waiting], layout: Layout, config: FleetConfig) -> list[str]:
    """Find the needed fields that are new to the layout and that two subsystems have sent.

    A field that only one subsystem sends has no peers to be compared with.
    """
    unknown = set[str]().union(*(row.values for row in rows)) - layout.column.keys()
    if not (unknown := {name for name in unknown if is_needed(name, config)}):
        return []
    senders = {(row.subsystem, name) for row in rows for name in unknown.intersection(row.values)}
    return sorted(name for name, n in Counter(name for _, name in senders).items() if n > 1)


def is_needed(name: str, config: FleetConfig) -> bool:
    feature = name not in config.ignore and (config.features is None or name in config.features)
    return feature or name == config.target or config.watches(name)


class Panel:
    def __init__(
        self, layout: Layout, signals: Signals, latest: Latest, config: FleetConfig
    ) -> None:
        self.roles = roles = signals.roles(layout, config)
        self._layout, self._signals, self._latest, self._config = layout, signals, latest, config
        self._is_text = np.array([signals.moves[name].kind == "text" for name in layout.signals])
        self._angles, self._counters = np.flatnonzero(roles.angle), np.flatnonzero(roles.counter)
        self._named_groups = large_groups(np.array(config.group_numbers(layout.subsystems)))
        size = np.fmax(np.abs(roles.low), np.abs(roles.high))
        self._wild = _WILD * np.fmax(roles.high - roles.low, size)

    def tick(self, rows: Sequence[Waiting], cadence: Cadence, muted: Collection[str]) -> Tick:
        layout, roles, latest, interval = self._layout, self.roles, self._latest, cadence.interval
        assert interval is not None
        owners = np.array([layout.row[row.subsystem] for row in rows])
        readings, texts, coded, times = self._read(rows, owners)
        hours = np.zeros(len(readings))
        hours[owners] = [max(interval, cadence.intervals.get(row.subsystem, 0)) for row in rows]
        hours /= 3600

        read, steps, values = readings == readings, readings - latest.reading, readings.copy()
        if len(counters := self._counters):
            elapsed = (times[:, None] - latest.time[:, counters]) / 3600
            counting = (steps[:, counters] >= 0) & (elapsed <= _LONGEST_STEP * hours[:, None])
            values[:, counters] = np.where(counting, steps[:, counters] / elapsed, np.nan)
        if len(angles := self._angles):
            turn = np.exp(1j * np.radians(readings[:, angles]))
            centre = np.degrees(np.angle(np.nansum(turn, axis=0)))
            centre += 360 * ((centre < 0) & (roles.high[angles] > 180))
            values[:, angles] = centre + (readings[:, angles] - centre + 180) % 360 - 180
        np.copyto(latest.reading, readings, where=read)
        np.copyto(latest.time, times[:, None], where=read)
        self._signals.unlearned.append(np.array([readings, steps, values, texts]))

        trusted = np.ones(len(readings), dtype=bool)
        trusted[[layout.row[name] for name in muted if name in layout.row]] = False
        idle, resting, peers_work, comparable = self._activity(values, trusted)
        working = trusted & ~idle & (hours > 0)
        peers = (working if working.any() else trusted)[:, None]
        typical = medians_within(values, peers, self._named_groups)[1]
        # If a whole group has stopped, its members are compared with the whole fleet.
        if self._named_groups:
            typical = np.where(typical == typical, typical, medians_within(values, peers, [])[1])
        wild = np.abs(values - typical) > self._wild
        spike, latest.wild = wild & ~latest.wild, wild
        return Tick(
            config=self._config,
            roles=roles,
            time=rows[0].time,
            interval=interval,
            hours=hours,
            rows=np.bincount(owners, minlength=len(hours)),
            readings=readings,
            present=read | (texts & self._is_text),
            coded=coded,
            values=values,
            typical=typical,
            comparable=comparable,
            spike=spike,
            idle=idle,
            resting=resting,
            peers_work=peers_work,
            trusted=trusted,
        )

    def _read(self, rows: Sequence[Waiting], owners: Ints) -> tuple[Floats, Bools, Bools, Floats]:
        """Return the readings, masks of the texts and the error codes, and each sender's time."""
        shape, names = self._layout.shape, self._layout.signals
        values = list(chain.from_iterable(map(row.values.get, names) for row in rows))
        column = Column.read(values)
        cells, coded = column.numbers.reshape(len(rows), shape[1]), np.zeros(shape, dtype=bool)
        for place in np.flatnonzero(cells != cells).tolist():
            if values[place] is CODE:
                coded[owners[place // shape[1]], place % shape[1]] = True
        readings, texts = np.full(shape, np.nan), np.zeros(shape, dtype=bool)
        if column.text_codes is not None:
            texts[owners] = column.text_codes.reshape(cells.shape) >= 0
        readings[owners], sent = cells, np.bincount(owners, minlength=shape[0])
        if sent.max() > 1:  # a faster subsystem gives the mean of its rows
            # The mean is taken relative to the largest reading, so that it is exact when all the
            # readings are equal.
            sums, counts = np.zeros((2, *shape))
            np.fmax.at(readings, owners, cells)
            np.add.at(sums, owners, np.nan_to_num(cells - readings[owners]))
            np.add.at(counts, owners, cells == cells)
            readings += np.where(self.roles.angle, 0, sums / np.maximum(counts, 1))
        times = np.bincount(owners, [row.time for row in rows], shape[0]) / sent
        return readings, texts, coded, times

    def _activity(self, values: Floats, trusted: Bools) -> tuple[Bools, Bools, bool, Bools]:
        roles, comparable = self.roles, (values == values) & self.roles.compared
        if roles.work is None:
            nobody = np.zeros(len(values), dtype=bool)
            return nobody, nobody, False, comparable
        output, high = values[:, roles.work], roles.high[roles.work]
        idle = np.abs(output) <= IDLE * high
        working = np.sort(output[(output > IDLE * high) & trusted])
        usual = working[len(working) // 2] if len(working) else 0
        enough = len(working) >= max(2, np.count_nonzero(idle) / 3)
        resting = idle | bool(usual < BARELY_AT_WORK * high and (output == output).any())
        if resting.any():
            # A machine at rest cools down and parks its parts, so its readings are compared only if
            # they are impossible. If too few subsystems work, the resting ones serve as peers for
            # such a reading.
            lowest, highest = roles.possible_at_rest
            impossible = (values < lowest) | (values > highest)
            few = np.count_nonzero(~resting & (output == output)) < FEWEST_SUBSYSTEMS - 1
            comparable &= ~resting[:, None] | impossible | (impossible.any(axis=0) & few)
        return idle, resting, bool(enough and usual >= _CLEARLY_AT_WORK * high), comparable
