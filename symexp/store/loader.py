"""Reads a results folder's tables as polars frames."""

from collections.abc import Sequence

import polars as pl
import pyarrow as pa

from symexp.store.folder import Folder, read_file
from symexp.store.schemas import SCHEMAS


def load(folder: Folder, table: str, columns: Sequence[str] | None = None) -> pl.DataFrame:
    """Steps and calls are read from committed batches only, so this is safe while a sweep is writing."""
    if table in ("steps", "calls"):
        files = [folder.path / table / file.name for file in folder.files("episodes")]
    else:
        files = folder.files(table)
    empty = SCHEMAS[table].empty_table().select(columns or SCHEMAS[table].names)
    return pl.DataFrame(pa.concat_tables([empty, *(read_file(file, columns) for file in files)]))
