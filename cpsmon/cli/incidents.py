"""`cpsmon incidents`: list the incidents, from the daemon or, if none runs, from its store."""

import time
from argparse import ArgumentParser, Namespace
from typing import get_args

import orjson
from pydantic import TypeAdapter

from cpsmon.cli.daemon_client import Api, add_period_arguments, add_report_arguments, query_of
from cpsmon.cli.offline import idle_store, stored_fleets
from cpsmon.engine.report import AlertKind, Incident, Severity, seconds_of
from cpsmon.outputs import terminal

_FILTERS = ("since", "until", "subsystem", "signal", "kind", "severity", "status")


def add_arguments(parser: ArgumentParser) -> None:
    add_period_arguments(parser, "default: all")
    parser.add_argument("--subsystem", metavar="NAME", help="only those of this subsystem")
    parser.add_argument("--signal", metavar="NAME", help="only those in this signal")
    parser.add_argument("--kind", choices=get_args(AlertKind), help="only those of this kind")
    parser.add_argument(
        "--severity", choices=get_args(Severity), help="only those of this severity"
    )
    status = parser.add_mutually_exclusive_group()
    for name in ("open", "closed", "unacknowledged"):
        status.add_argument(
            f"--{name}",
            dest="status",
            action="store_const",
            const=name,
            help=f"only the {name} ones",
        )
    add_report_arguments(parser)


def run(args: Namespace) -> None:
    query, found = query_of(args, _FILTERS), list[Incident]()
    if directory := idle_store(args):
        from cpsmon.outputs import queries  # loads NumPy

        for stored in stored_fleets(args, directory):
            found += queries.incidents(stored.record(), query, time.time())
    else:
        api = Api(args)
        for name in api.fleets():
            found += api.get(f"{name}/incidents", TypeAdapter(list[Incident]), query)
    found.sort(key=lambda incident: seconds_of(incident.fired))
    if args.json:
        print(orjson.dumps(found).decode())
    else:
        terminal.console().print(terminal.incident_list(found))
