"""`cpsmon mute`: hold a subsystem's alerts for a time, as during maintenance."""

import time
from argparse import ArgumentParser, Namespace

from cpsmon.cli.arguments import explained
from cpsmon.cli.orders import add_order_arguments, give_order
from cpsmon.config.base import parse_duration
from cpsmon.config.moments import parse_when
from cpsmon.engine.report import iso_time


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--for",
        dest="seconds",
        metavar="DURATION",
        type=explained(parse_duration),
        required=True,
        help="such as 30m, 2h or 7d",
    )
    parser.add_argument(
        "--from",
        dest="start",
        metavar="TIME|SPAN",
        type=explained(parse_when),
        help="such as 2026-03-01T08:00 by this machine's zone, or 12h from now (default: now)",
    )
    add_order_arguments(parser)


def run(args: Namespace) -> None:
    start = args.start and iso_time(int(args.start.after(time.time())))
    give_order(args, "mute", {"for": args.seconds, "from": start})
