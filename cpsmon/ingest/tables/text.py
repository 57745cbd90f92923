"""A file's bytes and text. A name that ends in .gz is unpacked."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from cpsmon.errors import InputError

Opener = Callable[[Path], IO[bytes]]  # which may show the progress

MOST_STREAMED = 2 * 2**30  # bytes of a file that is read line by line
MOST_AT_ONCE = 256 * 2**20


def plainly(path: Path) -> IO[bytes]:
    return path.open("rb")


def unzipped(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def too_large(path: Path, limit: str) -> InputError:
    return InputError(
        f"{path} is too large: the limit is {limit}; export fewer columns or a shorter period"
    )


@contextmanager
def opened(path: Path, most: int, opener: Opener = plainly) -> Iterator[IO[bytes]]:
    try:
        if _size(path) > most:
            raise too_large(path, f"{most // 2**20:,} MiB for a file of its format, unpacked")
        with opener(path) as file:
            yield file if unzipped(path) == path else cast(IO[bytes], gzip.GzipFile(fileobj=file))
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', 0) or error}") from None


def _size(path: Path) -> int:
    size = path.stat().st_size
    if unzipped(path) == path or size < 2**16:
        return size
    with path.open("rb") as file:
        file.seek(-4, io.SEEK_END)  # gzip ends with the unpacked size
        # Deflate compresses by at most 1032 to 1. A larger stated size means that the file is
        # broken, which the reading will report.
        stated = int.from_bytes(file.read(), "little")
        return max(size, stated if stated < 1032 * size else 0)


def read_bytes(path: Path, most: int = MOST_AT_ONCE) -> bytes:
    with opened(path, most) as file:
        return file.read()


def read_text(path: Path, encoding: str | None) -> str:
    return "".join(read_lines(path, encoding, most=MOST_AT_ONCE))


def read_lines(
    path: Path, encoding: str | None, opener: Opener = plainly, most: int = MOST_STREAMED
) -> Iterator[str]:
    """The file's lines, with their line ends."""
    encoding, number = encoding or "UTF-8", 0
    advice = "name its encoding, as in --encoding cp1252 or --encoding utf-16"
    with opened(path, most, opener) as file:
        try:
            lines = io.TextIOWrapper(file, encoding, newline="")
            for number, line in enumerate(lines, 1):
                if number == 1 and "\0" in (line := line.removeprefix("\ufeff"))[:2]:
                    raise InputError(f"{path} is not {encoding} text; {advice}")
                if (most := most - len(line)) < 0:
                    raise too_large(path, f"{MOST_STREAMED // 2**20:,} MiB")
                yield line
        except LookupError:
            raise InputError(f"--encoding: there is no encoding {encoding!r}") from None
        except UnicodeError as error:
            before = getattr(error, "object", b"")[: getattr(error, "start", 0)]
            number += before.count(b"\n") + 1
            raise InputError(f"{path}, line {number}: not {encoding} text; {advice}") from None
