"""`cpsmon exclude`: leave a subsystem that is known to differ out of the comparison."""

from argparse import ArgumentParser, Namespace

from cpsmon.cli.orders import add_order_arguments, give_order


def add_arguments(parser: ArgumentParser) -> None:
    add_order_arguments(parser)


def run(args: Namespace) -> None:
    give_order(args, "exclude")
