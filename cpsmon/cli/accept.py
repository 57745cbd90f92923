"""`cpsmon accept`: make a subsystem's present difference its normal."""

from argparse import ArgumentParser, Namespace

from cpsmon.cli.orders import add_order_arguments, give_order


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--signal", metavar="NAME", help="default: all that depart")
    parser.add_argument("--undo", action="store_true", help="take back its last acceptance")
    add_order_arguments(parser, subsystems=1)


def run(args: Namespace) -> None:
    give_order(args, "accept", {"signal": args.signal, "undo": args.undo})
