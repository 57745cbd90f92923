"""Find the subsystem that drifts from its peers.

The names in `__all__` are the whole public library; every submodule is internal.
They load on first use, so that the command line starts without scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cpsmon.analysis.library import (
        CoalitionClassifier,
        RuleSet,
        coalitions,
        consistency,
        rule_set,
    )
    from cpsmon.scanning import scan

__version__ = "0.1.0"
__all__ = ["CoalitionClassifier", "RuleSet", "coalitions", "consistency", "rule_set", "scan"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        module = "cpsmon.scanning" if name == "scan" else "cpsmon.analysis.library"
        return getattr(import_module(module), name)
    raise AttributeError(f"module 'cpsmon' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
