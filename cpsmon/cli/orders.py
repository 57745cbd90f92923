"""What the commands that give an order share. An order goes over the daemon's Unix socket."""

import getpass
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from cpsmon.cli.daemon_client import TIMEOUT, add_config_argument, state_dir_of
from cpsmon.config.loader import validated
from cpsmon.config.orders import OrderRequest
from cpsmon.daemon.orders import SOCKET_NAME, Reply, connection_to
from cpsmon.engine.report import Action
from cpsmon.errors import InputError, ServiceError
from cpsmon.outputs import terminal


def add_order_arguments(parser: ArgumentParser, subsystems: Literal[1, "+"] | None = "+") -> None:
    if subsystems:
        parser.add_argument("subsystems", metavar="SUBSYSTEM", nargs=subsystems, type=_text)
    parser.add_argument(
        *("--note", "--reason"),
        metavar="TEXT",
        type=_text,
        help="for the record and the next shift",
    )
    parser.add_argument("--fleet", metavar="NAME", help="if several fleets have that subsystem")
    add_config_argument(parser)


def give_order(args: Namespace, action: Action, more: Mapping[str, object] = {}) -> None:
    given = {key: vars(args).get(key) for key in ("fleet", "subsystems", "note")}
    given |= {"action": action, "by": _user(), **more}
    keys = {k: _text(v) if isinstance(v, str) else v for k, v in given.items() if v is not None}
    order = validated(OrderRequest, keys, action).model_dump_json(by_alias=True, exclude_none=True)
    state_dir = state_dir_of(args.config)
    try:
        with connection_to(state_dir, TIMEOUT) as connection:
            connection.sendall(order.encode() + b"\n")
            with connection.makefile("rb") as lines:
                reply = TypeAdapter(Reply).validate_json(lines.readline())
    except PermissionError:
        raise ServiceError(
            f"only the daemon's user and root may use {state_dir / SOCKET_NAME}; try sudo"
        ) from None
    except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
        raise ServiceError(
            f"no daemon is running on {state_dir}; start it, or name its --config"
        ) from None
    except (OSError, ValidationError):
        raise ServiceError(
            "the daemon did not answer; `cpsmon status` shows if it obeyed"
        ) from None
    if reply.outcome != "done":
        raise (InputError if reply.outcome == "wrong" else ServiceError)(reply.text)
    terminal.console().print(terminal.plain(reply.text))


def _text(argument: str) -> str:
    """Bytes that are not UTF-8 cannot go into JSON."""
    return argument.encode(errors="replace").decode()


def _user() -> str:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return os.environ.get("SUDO_USER") or getpass.getuser()
    return str(os.getuid())
