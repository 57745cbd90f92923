"""`cpsmon include`: end a mute or an exclusion."""

from argparse import ArgumentParser, Namespace

from cpsmon.cli.orders import add_order_arguments, give_order


def add_arguments(parser: ArgumentParser) -> None:
    add_order_arguments(parser)


def run(args: Namespace) -> None:
    give_order(args, "include")
