"""What all figures share: their style and layout, each system's colour and marker, and how they become files."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple, TypeVar

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path

from symexp.analysis.systems import Grouped
from symexp.analysis.tables import Plot
from symexp.io.terminal import printable

Item = TypeVar("Item")
_Entry = tuple[str, Artist | None]
"""A legend's text and its symbol. Headings and blanks have no symbol."""
# From Okabe and Ito's colours for colour-blind readers.
PINK, ORANGE, GREY, INK = "#CC79A7", "#E69F00", "#8C8C8C", "#222222"
ERROR_COLOURS = {"exploration": "#0072B2", "exploitation": "#D55E00", "both": "#7B3294"}
"""html/assets/report.css has the same colours."""
WIDTH = 7.0
"""Inches: the text width of a paper in two columns, so that type keeps its size there."""
EPISODE_WIDTH = 9.5
SMALL = 8
LINE = 0.15
"""Inches for one line of a label."""
MOST_PAGES = 8
DPI = 170
# From Okabe and Ito's and from Tol's colours for colour-blind readers, less those of the kinds of error.
MODEL_COLOURS = (
    *("#009E73", "#CC79A7", "#E69F00", "#332288", "#56B4E9", "#882255", "#999933"),
    *("#000000", "#44AA99", "#CC6677", "#117733", "#661100", "#6699CC"),
)
_SAVING: Any = {"pdf": {"metadata": {"CreationDate": None}}, "png": {"pil_kwargs": {"compress_level": 3}}}
_STYLE: Any = {
    "text.parse_math": False,  # names are text, never formulas
    "font.size": 9,
    "font.family": "DejaVu Sans",
    "text.hinting": "no_hinting",
    "pdf.fonttype": 42,
    "pdf.compression": 3,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#E8E8E8",
    "legend.frameon": False,
    "legend.fontsize": SMALL,
    "xtick.labelsize": SMALL,
    "ytick.labelsize": SMALL,
    "axes.titley": 1.0,  # or every draw measures the ticks to place it
}
_HANDLE = 0.52
"""Inches for a legend's symbol and the gaps round it."""
_ROW_GAP = 0.55
_MARKERS = "os^DvPX*<>ph"
_FILLS = ("full", "none", "left", "bottom", "right")
_DASHES = ("-", "--", ":", "-.")


@contextmanager
def styled() -> Iterator[None]:
    """Sets our style in place of the user's matplotlibrc, which could turn names into TeX."""
    defaults: Any = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    with matplotlib.rc_context(defaults | _STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def new_figure(height: float, width: float = WIDTH, *, fitted: bool = False) -> Figure:
    figure = Figure(figsize=(width, height), layout="constrained" if fitted else None)
    FigureCanvasAgg(figure)
    return figure


def render(draw: Callable[[], Figure], suffixes: Sequence[str]) -> dict[str, bytes]:
    """Draws a figure once in our style, and returns its file in each format, by suffix."""
    files = {}
    with styled():
        figure = draw()
        for suffix in suffixes:
            data = io.BytesIO()
            figure.savefig(data, format=suffix, dpi=DPI, **_SAVING[suffix])
            files[suffix] = data.getvalue()
            if figure.get_layout_engine():
                figure.set_layout_engine("none")  # laid out once for all formats
    return files


def pages(items: Sequence[Item], room: float, size: Callable[[Sequence[Item]], float] = len) -> list[list[Item]]:
    """Splits the items into as few pages as it takes. `size` gives the room that some items take."""
    found: list[list[Item]] = []
    for item in items:
        if not found or size([*found[-1], item]) > room:
            found.append([])
        found[-1].append(item)
    return found


def numbered(name: str, description: str, parts: Sequence[Callable[[], Figure]]) -> list[Plot]:
    """Returns a plot for each of the first `MOST_PAGES` parts of a figure, numbered if there are several."""
    if len(parts) == 1:
        return [Plot(name, description, parts[0])]
    plots = []
    for number, draw in enumerate(parts[:MOST_PAGES], 1):
        text = f"{description} Part {number} of {len(parts)}."
        if number == MOST_PAGES and len(parts) > MOST_PAGES:
            text += " The rest are in the table; choose others with --where."
        plots.append(Plot(f"{name}_{number}", text, draw))
    return plots


class Legend:
    """A legend along the bottom of a figure, in as few rows as fit. Its `height` is known before it is drawn."""

    def __init__(self, groups: Mapping[str, Mapping[str, Artist]], bottom: float = 0) -> None:
        """Each group has columns of its own under its heading, which may be empty. `bottom` is inches left free."""
        name_width, fewest_rows = (34, 3) if any(groups) else (52, 1)
        entries = {title: [(wrapped(name, name_width), own[name]) for name in own] for title, own in groups.items()}
        longest = max(1, *map(len, entries.values()))
        for rows in range(min(fewest_rows, longest), longest + 1):
            self._columns = [column for title, own in entries.items() for column in _columns(title, own, rows)]
            widths = (max(text_width(name, bold=not handle) for name, handle in column) for column in self._columns)
            if sum(width + _HANDLE for width in widths) < WIDTH - 0.2:
                break
        heights = (sum(line_count(name) * LINE + 0.0225 for name, _ in column) for column in self._columns)
        self._bottom, self.height = bottom, bottom + max(heights, default=0) + 0.1

    def add_to(self, figure: Figure) -> None:
        if cells := [cell for column in self._columns for cell in column]:
            handles = [handle or Line2D([], [], linestyle="none") for _, handle in cells]
            place: dict[str, Any] = {
                "loc": "lower center",
                "bbox_to_anchor": (0.5, self._bottom / figure.get_figheight()),
            }
            spacing: dict[str, Any] = {"columnspacing": 1.2, "handletextpad": 0.5}
            legend = figure.legend(handles, [name for name, _ in cells], ncols=len(self._columns), **place, **spacing)
            for text, (_, handle) in zip(legend.get_texts(), cells, strict=True):
                text.set_fontweight("normal" if handle else "bold")


def _columns(title: str, entries: Sequence[_Entry], rows: int) -> Iterator[list[_Entry]]:
    """Yields a group's columns in a legend. Blanks make them equally long, or matplotlib would share them out anew."""
    for number, own in enumerate(pages(entries, rows)):
        heading = [("" if number else title, None)] if title else []
        yield [*heading, *own, *[("", None)] * (rows - len(own))]


def panel_grid(
    count: int,
    height: float,
    *,
    above: float,
    below: float = 0.5,
    left: float = 0.68,
    gap: float = 0,
    columns: int | None = None,
    legend: Legend | None = None,
    x_title: str = "",
) -> tuple[Figure, list[Axes]]:
    """Returns a figure with equal panels, in one row unless `columns` is given.

    From the top, it has the room `above`, the panels, the room `below` with their shared `x_title`, and the legend.
    All lengths are in inches. matplotlib's own layout would draw the figure three times over.
    """
    columns = min(columns or count, count)
    width = (WIDTH - left - 0.18 - gap * (columns - 1)) / columns
    legend_height = legend.height if legend else 0
    top_row = legend_height + below + (count - 1) // columns * (height + _ROW_GAP)
    figure, axes = new_figure(top_row + height + above), []
    for number in range(count):
        row, column = divmod(number, columns)
        corner = left + column * (width + gap), top_row - row * (height + _ROW_GAP)
        axes.append(add_panel(figure, *corner, width, height))
    if x_title:
        figure.text(0.53, (legend_height + 0.08) / figure.get_figheight(), x_title, ha="center", va="bottom")
    if legend:
        legend.add_to(figure)
    return figure, axes


def add_panel(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    """Adds a panel whose place and size are in inches."""
    across, up = figure.get_size_inches()
    return figure.add_axes((left / across, bottom / up, width / across, height / up))


def wrapped(text: str, width: int) -> str:
    return textwrap.fill(printable(text), width, break_on_hyphens=False)


def line_count(text: str) -> int:
    return text.count("\n") + 1


def text_width(text: str, size: float = SMALL, *, bold: bool = False) -> float:
    """Returns the width of the longest line, in inches."""
    return max(sum(_char_width(char, bold) for char in line) for line in text.split("\n")) * size / 72


@cache
def _char_width(char: str, bold: bool) -> float:
    font = FontProperties(size=100, weight="bold" if bold else "normal")
    between, around = (text_to_path.get_text_width_height_descent(text, font, False)[0] for text in (f"|{char}|", "||"))
    return (between - around) / 100


class Look(NamedTuple):
    """How one system is drawn in every figure: a colour for its model, and a marker for the way it is run."""

    name: str
    colour: str
    marker: str
    dashes: str
    fill: str = "full"
    """How the marker is filled, which tells models apart once the colours have run out."""

    @property
    def style(self) -> dict[str, Any]:
        return {"color": self.colour, "marker": self.marker, "linestyle": self.dashes, "fillstyle": self.fill}


def looks(grouped: Grouped) -> dict[str, Look]:
    """Returns each system's look, by label. Beside models, agents without one are grey."""
    with_model = [one for one in grouped.systems.values() if one.model is not None]
    ways = list(dict.fromkeys((one.extras, one.part) for one in with_model))
    others = [label for label, one in grouped.systems.items() if one.model is None]
    found = {}
    for label, system in grouped.systems.items():
        if system.model is None:
            way, laps = others.index(label), 0
            colour = GREY if with_model else MODEL_COLOURS[way % len(MODEL_COLOURS)]
        else:
            laps, number = divmod(grouped.results.models.index(system.model), len(MODEL_COLOURS))
            colour, way = MODEL_COLOURS[number], ways.index((system.extras, system.part))
        dashes = _DASHES[(way + laps) % len(_DASHES)] if with_model else "-"
        marker, fill = _MARKERS[way % len(_MARKERS)], _FILLS[laps % len(_FILLS)]
        found[label] = Look(grouped.names[label], colour, marker, dashes, fill)
    return found
