"""Tells why a language-model agent fails: exploration or exploitation.

The supported interface is the names here, the command line, the config keys and the stored tables. Submodules are
internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from symexp.api import Replay, Report, analyze, replay
    from symexp.core.errors import UsageError

__version__ = "0.1.0"
__all__ = ["Replay", "Report", "UsageError", "__version__", "analyze", "replay"]


def __getattr__(name: str) -> object:
    """Imports on first use, so that the command starts quickly."""
    if name in __all__:
        return getattr(import_module("symexp.api"), name)
    raise AttributeError(f"module 'symexp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
