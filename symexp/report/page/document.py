"""Writes the report: one HTML file, with its figures and tables beside it."""

import base64
import hashlib
import re
from pathlib import Path

import jinja2
from markupsafe import Markup

from symexp import __version__
from symexp.core.errors import StorageError
from symexp.core.output_files import write_files
from symexp.report.analysis import Analysis
from symexp.report.figures.style import render
from symexp.report.page.sample import as_script, replay_sample

PAGE = "report.html"
_ASSETS = Path(__file__).parent / "assets"
_SCRIPTS = ("svg.js", "grid.js", "search.js", "replay.js")
_MOST_BYTES = 17_000_000  # of pictures and replays
_MOST_ROWS = 1000
_MOST_OPEN_ROWS = 45
_OUR_FILES = re.compile(
    r"(systems|cells|regression|points|heat_maps|reasons|budgets|(search_)?comparisons|search|commitment|best_so_far"
    r"|scaling|profiles)(_\d+)?\.(png|pdf|csv|parquet|md|tex)"
)


def write_report(analysis: Analysis, folder: Path) -> Path:
    sections = analysis.sections()
    pictures = {plot.name: render(plot.draw, ("png", "pdf")) for section in sections for plot in section.plots}
    files = {folder / f"{name}.{suffix}": data for name, kinds in pictures.items() for suffix, data in kinds.items()}
    for table in analysis.tables():
        files |= {folder / "tables" / f"{table.name}.{suffix}": data for suffix, data in table.files().items()}
    images = {name: base64.b64encode(kinds["png"]).decode() for name, kinds in pictures.items()}
    sample = replay_sample(analysis, _MOST_BYTES - sum(map(len, images.values())))
    script = "\n".join(_asset(name) for name in _SCRIPTS)
    page = (
        _templates()
        .get_template("report.html.j2")
        .render(
            analysis=analysis,
            sections=sections,
            images=images,
            replayed=len(sample["episodes"]),
            data=Markup(as_script(sample)),
            style=Markup(_asset("report.css")),
            script=Markup(script),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            most_rows=_MOST_ROWS,
            most_open_rows=_MOST_OPEN_ROWS,
            version=__version__,
        )
    )
    write_files({**files, folder / PAGE: page.encode(errors="replace")})
    with StorageError.guard(folder):
        for file in [
            *folder.iterdir(),
            *(folder / "tables").iterdir(),
        ]:  # a file of an earlier analysis must not pass for one of this
            if _OUR_FILES.fullmatch(file.name) and file not in files:
                file.unlink()
    return folder / PAGE


def _templates() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(_ASSETS)
    return jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")
