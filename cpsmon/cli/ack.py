"""`cpsmon ack`: say that somebody is on an incident."""

from argparse import ArgumentParser, Namespace

from cpsmon.cli.orders import add_order_arguments, give_order


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("incident", metavar="ID", help="as `cpsmon incidents` lists it")
    parser.add_argument("--undo", action="store_true", help="nobody is on it after all")
    add_order_arguments(parser, subsystems=None)


def run(args: Namespace) -> None:
    give_order(args, "ack", {"incident": args.incident, "undo": args.undo})
