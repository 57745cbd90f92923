"""The status page: all fleets, or with `?fleet=` one, or one of its subsystems or incidents."""

import time
from collections.abc import Callable
from dataclasses import astuple, replace
from typing import Any

from flask import Blueprint, Response, request

from cpsmon.errors import InputError, suggestion
from cpsmon.outputs.pages.fleet import FleetPage
from cpsmon.outputs.pages.render import LIVE_POLICY, live_page
from cpsmon.outputs.queries import shown_period
from cpsmon.outputs.views import FleetView, Health, Watched

_HEADERS = {
    "Content-Security-Policy": LIVE_POLICY,
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_REFRESH_SECONDS = (2.0, 10.0)  # with every cycle, but within these bounds
_SUBSYSTEMS_A_SECOND = 200  # between refreshes, since a large fleet's page takes longer to make
_USUAL_PERIOD = "7d"
_TONES = ("alert", "suspect", "warming_up", "unknown", "ok")  # the worst first


class _Missing(Exception):
    pass


def blueprint(watched: Watched, health: Callable[[], Health], takes_orders: bool) -> Blueprint:
    page = Blueprint("page", __name__)

    @page.get("/")
    def status() -> Response:
        views = watched.views()
        fleets = {name: FleetPage(view) for name, view in views.items()}
        problems = [problem for problem in astuple(health()) if problem] + [
            f"the last cycle of {name} failed, so its report is old: {view.cycle_problem}"
            for name, view in views.items()
            if view.cycle_problem
        ]
        try:
            code, (template, context) = 200, _choose(views, fleets)
        except (_Missing, InputError) as error:
            code = 404 if isinstance(error, _Missing) else 400
            template, context = "missing.html", {"fleet": None, "missing": str(error)}
        for each in (*fleets.values(), context["fleet"]) if problems else ():
            if each and each.headline.tone == "ok":  # what it last saw may no longer be so
                each.headline = replace(each.headline, tone="unknown")
        shortest, longest = _REFRESH_SECONDS
        refresh = max(shortest, min(longest, *(view.retrain_every for view in views.values())))
        subsystems = sum(len(view.rows_seen) for view in views.values())
        html = live_page(
            template,
            fleets=fleets,
            problems=problems,
            refresh=max(refresh, subsystems / _SUBSYSTEMS_A_SECOND),
            takes_orders=takes_orders,
            asked={key: request.args.get(key) for key in ("since", "until", "signal")},
            **context,
        )
        return Response(html, code, _HEADERS, mimetype="text/html")

    return page


def _choose(
    views: dict[str, FleetView], fleets: dict[str, FleetPage]
) -> tuple[str, dict[str, Any]]:
    """The template, and what it needs."""
    asked = request.args
    name = asked.get("fleet", next(iter(views)) if len(views) == 1 else None)
    if name is None:
        return "fleets.html", {"fleet": None, "worst_first": sorted(fleets.values(), key=_gravity)}
    if name not in views:
        raise _Missing(f"There is no fleet {name!r}{suggestion(name, views)}")
    view, record = views[name], views[name].record
    if (signal := asked.get("signal")) and signal not in record.watched:
        raise _Missing(f"The signal {signal!r} is not watched{suggestion(signal, record.watched)}")
    query = {"since": asked.get("since") or _USUAL_PERIOD, "until": asked.get("until", "")}
    period = shown_period(record, query, time.time())
    if "incident" in asked:
        if (incident := record.incident(asked["incident"])) is None:
            raise _Missing(f"The fleet {name} has no incident {asked['incident']!r}")
        chosen = asked.get("since") or asked.get("until")
        fleet = FleetPage(view, period if chosen else fleets[name].around(incident))
        return "incident.html", {"fleet": fleet, "finding": fleet.finding(incident)}
    if (subsystem := asked.get("subsystem")) is None:
        return "fleet.html", {"fleet": FleetPage(view, period)}
    if subsystem not in view.report.subsystems:
        raise _Missing(f"The fleet {name} has no subsystem {subsystem!r}")
    return "subsystem.html", {"fleet": FleetPage(view, period), "name": subsystem}


def _gravity(fleet: FleetPage) -> tuple[object, ...]:
    incidents = fleet.record.open
    blind = any(incident.kind in ("no_data", "impaired") for incident in incidents)
    critical = sum(incident.severity == "critical" for incident in incidents)
    return _TONES.index(fleet.headline.tone), not blind, -critical, -len(incidents)
