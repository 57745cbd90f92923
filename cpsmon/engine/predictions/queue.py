"""Rows that wait for the ensemble, which answers many at once far faster than one by one.

After a restart or a change of target there is no ensemble until a cycle has ended. Rows that want
an answer are held for it, in order, and are among the changes that the daemon stores.
"""

from collections import Counter, deque
from collections.abc import Mapping

import numpy as np
import orjson

from cpsmon.engine.data.columns import Values
from cpsmon.engine.data.rows import compact_json
from cpsmon.engine.predictions.predictor import Prediction, Predictor, Tally
from cpsmon.engine.report import iso_time

TIE = "(tie)"  # the name under which a set of several decisions is counted

_LARGEST_BATCH = 2000
_MOST_HELD_BYTES = 64 * 2**20
_MOST_UNSENT_ANSWERS = 200_000


class PredictionQueue:
    def __init__(self, fleet: str, rejected: Counter[str]) -> None:
        """Rows that get no answer, as when their model never comes, are counted in `rejected`."""
        self.predictor: Predictor | None = None
        self.model_is_coming = False
        self.counts: dict[str, Counter[str]] = {}  # decisions, by subsystem
        self._fleet, self._rejected = fleet, rejected
        self._tally = Tally()
        self._waiting: list[tuple[str, Values]] = []
        self._wanted: list[tuple[int, float]] = []  # the waiting rows to answer, and their times
        self._repeats: set[int] = set()
        self._answers: list[Prediction] = []
        self._held: deque[tuple[int, bytes]] = deque()  # each row's number and its JSON
        self._held_bytes = 0
        self._changes: dict[str, bytes | None] = {}

    @property
    def overloaded(self) -> bool:
        return self._held_bytes >= _MOST_HELD_BYTES or len(self._answers) >= _MOST_UNSENT_ANSWERS

    def score(self, subsystem: str, values: Values, repeat: bool) -> None:
        """Queue a row that counts towards the statistics, without asking for an answer.

        A `repeat` came before without its target, so its decision is not counted again.
        """
        waiting = self._waiting
        if repeat:
            self._repeats.add(len(waiting))
        waiting.append((subsystem, values))
        if len(waiting) >= _LARGEST_BATCH:
            self.flush()

    def ask(self, subsystem: str, time: float, values: Values, repeat: bool) -> None:
        """Queue a row for an answer."""
        if self.overloaded:
            self._rejected["overloaded"] += 1
        elif self._held or self.model_is_coming:
            number = self._held[-1][0] + 1 if self._held else 0
            row = compact_json((subsystem, time, values, repeat))
            self._hold(number, row)
            self._changes[str(number)] = row
        elif self.predictor is not None:
            self._want(subsystem, time, values, repeat)

    def restore(self, held: Mapping[str, bytes]) -> None:
        """Put back what `take_changes` gave."""
        for number in sorted(map(int, held)):
            self._hold(number, held[str(number)])
            self.model_is_coming = True

    def take_changes(self) -> dict[str, bytes | None]:
        """The held rows to store, by key. A value of None deletes its key."""
        changes, self._changes = self._changes, {}
        return changes

    def take_answers(self) -> list[Prediction]:
        """Answer the rows that want it. If none does, the rest wait for a larger batch."""
        if self._held and not self.model_is_coming:
            self._release()
        if self._wanted:
            self.flush()
        answers, self._answers = self._answers, []
        return answers

    def take_tally(self) -> Tally:
        self.flush()
        tally, self._tally = self._tally, Tally()
        return tally

    def flush(self) -> None:
        predictor = self.predictor
        if not self._waiting:
            return
        waiting, wanted, repeats = self._waiting, self._wanted, self._repeats
        self._waiting, self._wanted, self._repeats = [], [], set()
        if predictor is None:
            return
        subsystems, rows = zip(*waiting, strict=True)
        votes = predictor.vote(rows)
        self._tally = self._tally.plus(predictor.tally(rows, votes))
        self._answers += [
            predictor.prediction(votes, row, self._fleet, subsystems[row], iso_time(time))
            for row, time in wanted
        ]
        tied = votes.decisions.sum(axis=1) > 1
        decided = np.where(tied, len(predictor.classes), votes.decisions.argmax(axis=1))
        decided[list(repeats)] = -1
        names = (*predictor.classes, TIE)
        for (subsystem, code), n in Counter(zip(subsystems, decided.tolist(), strict=True)).items():
            if code >= 0:
                self.counts.setdefault(subsystem, Counter())[names[code]] += n

    def use(self, predictor: Predictor | None) -> None:
        """Switch to a new ensemble, and drop the counts of decisions that it cannot give."""
        self.predictor, self.model_is_coming = predictor or self.predictor, False
        if predictor is not None:
            for counts in self.counts.values():
                for name in counts.keys() - {*predictor.classes, TIE}:
                    del counts[name]

    def await_model(self) -> None:
        """Drop the ensemble and its tally. If there was an ensemble, hold rows for the next one."""
        self.take_tally()
        self.model_is_coming |= self.predictor is not None
        self.predictor = None

    def _want(self, subsystem: str, time: float, values: Values, repeat: bool) -> None:
        self._wanted.append((len(self._waiting), time))
        self.score(subsystem, values, repeat)

    def _hold(self, number: int, row: bytes) -> None:
        self._held.append((number, row))
        self._held_bytes += len(row)

    def _release(self) -> None:
        """Queue one batch of the held rows, so that a long backlog holds up nothing else."""
        for _ in range(min(len(self._held), _LARGEST_BATCH)):
            number, row = self._held.popleft()
            self._held_bytes -= len(row)
            self._changes[str(number)] = None
            subsystem, time, values, repeat = orjson.loads(row)
            if self.predictor is None:
                self._rejected["no_model"] += 1
            elif self.predictor.knows_any_field(values):
                self._want(subsystem, time, values, repeat)
            else:
                self._rejected["no_features"] += 1
