import subprocess
import sys
from pathlib import Path

from tests.promises.surface import surface


def test_the_public_surface_is_the_one_that_was_promised():
    promised, offered = set(Path(__file__).with_name("surface.txt").read_text().splitlines()), set(surface())
    assert promised - offered == set(), "Users' programs rest on these. Keep them working."
    assert offered - promised == set(), "These would be supported for good. If that is meant, add them to surface.txt."


def test_help_imports_nothing_heavy():
    shown = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "symexp", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in shown.stderr.splitlines()}
    heavy = {"numpy", "polars", "pyarrow", "matplotlib", "pydantic", "hydra", "litellm", "mcp", "gymnasium"}
    assert ("typer" in imported, imported & heavy) == (True, set())
