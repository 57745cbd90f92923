"""`cpsmon check`: validate a configuration with the daemon's own loader."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from cpsmon.config.base import Span
from cpsmon.config.fleet import FleetConfig
from cpsmon.config.loader import load_config
from cpsmon.engine.wording import duration
from cpsmon.ingest.intake import Intake


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", type=Path, required=True)


def run(args: Namespace) -> None:
    config = load_config(args.config)
    print("The configuration is valid.")
    for name, fleet in config.fleets.items():
        window = (
            duration(fleet.window.seconds)
            if isinstance(fleet.window, Span)
            else f"{fleet.window} rows"
        )
        print(
            f"fleet {name}: subscribes to {', '.join(Intake(fleet, config.limits, {}).filters)}, "
            f"watches {_watched(fleet)}, "
            f"learns {fleet.target or 'one of them'} from windows of {window}, "
            f"every {duration(fleet.retrain_every)}"
        )


def _watched(fleet: FleetConfig) -> str:
    if isinstance(fleet.watch, tuple):
        return ", ".join(fleet.watch)
    return fleet.target if fleet.target and fleet.watch is None else "every numeric signal"
