"""Tells why a language-model agent fails: exploration or exploitation.

The supported interface is the command line, the config keys and the stored tables. Submodules are internal.
"""

__version__ = "0.1.0"
__all__ = ["__version__"]
