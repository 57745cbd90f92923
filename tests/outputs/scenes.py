"""Fleets worth looking at, and a stand-in for the daemon that shows them."""

from dataclasses import replace
from itertools import cycle

from cpsmon.outputs.views import FleetView, Health, Moment
from cpsmon.outputs.web.app import make_app
from cpsmon.outputs.web.gate import Gate
from tests.support.plant import Plant, pump

# No slash, plus or hash, so that it can be a level of a topic.
HOSTILE = "<img src=x onerror=alert(1)>\"'&amp; {{7*7}} \\ ü"
FEATURE, CLASS = "<script>load", "<iframe>hot"


def marked_up(rng, worn=False):
    """A pump with markup in a feature's name and in a class. If worn, it runs hot at low load."""
    row = pump(rng)
    row[FEATURE] = row.pop("load")
    if worn and row[FEATURE] < 0.4:
        row["state"] = "hot"
    return row | {"state": CLASS if row["state"] == "hot" else "cool"}


def worn_and_stuck(rng):
    return marked_up(rng, worn=True) | {"hum": 0.5}


def troubled_plant(odd):
    """Four healthy pumps, and `odd`, which drifts and has a stuck sensor."""
    plant = Plant(size=4, healthy=marked_up, ensemble="trees")
    plant.names.append(odd)
    return plant.run(1, rows=200).run(3, rows=150, **{odd: worn_and_stuck})


def grown(report, size):
    """With copies of p1 up to `size` subsystems, since analysing so many would take long."""
    copies = [f"pump-with-a-long-name-{n}" for n in range(size - len(report.subsystems))]
    parts = dict.fromkeys(copies, report.subsystems["p1"]) | report.subsystems
    values = cycle(report.pairs["p1"].values())
    return replace(
        report,
        subsystems=parts,
        pairs={name: {peer: next(values) for peer in parts if peer != name} for name in parts},
        coalitions=tuple((*c, *copies) if "p1" in c else c for c in report.coalitions),
    )


class Shown:
    """Reports, oldest first, as the daemon's outputs would see them."""

    def __init__(self, reports, alerts=(), token=None):
        self.reports, self._alerts = list(reports), list(alerts)
        self.health = Health(None, None, None)
        self.app = make_app(self, lambda: self.health, None, Gate(token, lambda: 1000))

    def get(self, path, **options):
        return self.app.test_client().get(path, **options)

    def alerts(self):
        return self._alerts

    def views(self):
        return {report.fleet: self._view(report) for report in self.reports}

    def _view(self, last):
        return FleetView(
            report=last,
            history=tuple(Moment.of(r) for r in self.reports if r.fleet == last.fleet),
            retrain_every=1.0,
            rows_seen={name: part.rows_seen for name, part in last.subsystems.items()},
            window_rows={name: part.rows for name, part in last.subsystems.items()},
            predictions={},
            rejected={"malformed": 0},
            cycles=last.cycle,
            failed_cycles=0,
            cycle_seconds=0.1,
            cycle_problem=None,
        )
