"""Files that a command writes."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from cpsmon.errors import InputError

PAGE_ENDINGS = (".html", ".htm")


def check_outputs(
    outputs: Mapping[str, tuple[Path | None, tuple[str, ...]]], inputs: Iterable[Path] = ()
) -> None:
    """Check the output paths first, so that a slip neither wastes a long run nor destroys an input.

    `outputs` holds, for each flag, its path and the endings that the path may have.
    """
    taken = {file.resolve() for file in inputs}
    for flag, (path, endings) in outputs.items():
        if path is None:
            continue
        if path.suffix.lower() not in endings:
            wanted = ".html" if endings == PAGE_ENDINGS else " or ".join(endings)
            raise InputError(f"--{flag}: the name must end in {wanted}, and {path} does not")
        if not path.parent.is_dir():
            raise InputError(f"--{flag}: there is no folder {path.parent}")
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise InputError(f"--{flag}: cannot write {path}")
        if path.resolve() in taken:
            raise InputError(f"--{flag}: this command already reads or writes {path}")
        taken.add(path.resolve())


@contextmanager
def writing(flag: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"--{flag}: cannot write {path}: {error.strerror}") from None
    print(f"cpsmon: wrote {path}", file=sys.stderr)
