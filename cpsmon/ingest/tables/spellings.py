"""One class or category that a column spells in several ways."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import partial
from typing import Any

from cpsmon.ingest.tables.table import Table, each, first_row, is_text

_log = logging.getLogger(__name__)


def unify_spellings(table: Table, names: Iterable[str]) -> None:
    """Texts that differ only in how Unicode writes them take their commonest spelling.

    A difference in case or a final full stop may be meant, so it is only reported.
    """
    for name in names:
        cells = table.columns[name]
        counts = Counter(cells[is_text(cells)].tolist())
        commonest: dict[str, str] = {}
        spelling = {
            text: commonest.setdefault(unicodedata.normalize("NFKC", text), text)
            for text, _ in counts.most_common()
        }
        if len(commonest) < len(spelling):
            table.columns[name] = each(cells, partial(_respelled, spelling))
        alike: dict[str, str] = {}
        for normal, text in commonest.items():
            if (other := alike.setdefault(normal.casefold().rstrip("."), text)) != text:
                _log.warning(
                    "%s: %r in column %r counts as another value than %r; respell it if it is not",
                    *(table.where(first_row(cells, text)), text[:40], name, other[:40]),
                )
                break


def _respelled(spelling: dict[str, str], cell: Any) -> Any:
    return spelling.get(cell, cell)
