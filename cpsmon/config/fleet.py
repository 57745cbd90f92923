"""How one fleet is analysed."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, field_validator, model_validator

from cpsmon.config.base import Duration, Name, Span, parse_rows_or_span
from cpsmon.config.source import SourceConfig
from cpsmon.errors import suggestion

FEWEST_WINDOW_ROWS = 20
MOST_WINDOW_ROWS = 100_000

TargetType = Literal["auto", "class", "number"]
Sensitivity = Literal["low", "normal", "high"]


class FleetConfig(SourceConfig):
    target_type: TargetType = "auto"
    features: tuple[Name, ...] | None = None
    ignore: tuple[Name, ...] = ()
    categorical: tuple[Name, ...] = ()
    window: Annotated[int | Span, BeforeValidator(parse_rows_or_span)] = 1000
    retrain_every: Duration = 60.0
    sensitivity: Sensitivity = "normal"
    silent_after: Duration | None = None  # learned from each subsystem's rhythm if unset
    forget_after: Duration = 30 * 86400.0
    learner: str = "cart"
    coalitions: Literal["steady", "exact"] = "steady"
    ensemble: Literal["forest", "trees"] = "forest"
    predict: Literal["unlabelled", "all"] = "unlabelled"

    @field_validator("window")
    @classmethod
    def _window_is_usable(cls, window: int | Span) -> int | Span:
        if isinstance(window, int) and not FEWEST_WINDOW_ROWS <= window <= MOST_WINDOW_ROWS:
            raise ValueError(f"a window holds {FEWEST_WINDOW_ROWS} to {MOST_WINDOW_ROWS:,} rows")
        return window

    @field_validator("learner")
    @classmethod
    def _learner_exists(cls, name: str) -> str:
        from cpsmon.analysis.rules.learners import LEARNERS  # loads NumPy, so only if it is set

        if name not in LEARNERS:
            raise ValueError(f"choose from {', '.join(LEARNERS)}{suggestion(name, LEARNERS)}")
        return name

    @model_validator(mode="after")
    def _learner_takes_the_window(self) -> Self:
        if self.learner != "cart" and isinstance(self.window, int):
            from cpsmon.analysis.rules.learners import MOST_ROWS

            if self.window > (most := MOST_ROWS.get(self.learner, MOST_WINDOW_ROWS)):
                raise ValueError(
                    f"the learner {self.learner} takes a window of at most {most:,} rows"
                )
        return self

    @model_validator(mode="after")
    def _columns_have_one_role(self) -> Self:
        if self.features is not None and not set(self.features) - set(self.ignore):
            raise ValueError("features lists nothing to learn from")
        if self.target in (*(self.features or ()), *self.ignore, self.time):
            raise ValueError(f"the target {self.target!r} cannot be a feature, ignored or the time")
        return self
