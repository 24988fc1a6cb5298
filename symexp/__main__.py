"""`python -m symexp` is the `symexp` command."""

from symexp.cli import app

app(prog_name="symexp")
