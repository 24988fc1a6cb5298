"""The tables and sections that a report is made of, and their text in a terminal, CSV, Markdown and LaTeX."""

import io
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from symexp.io.columns import aligned
from symexp.io.terminal import dollars, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Control characters, and the marks that reorder text. Other scripts' joiners and spaces are part of a name.
_CONTROLS = map(chr, [*range(0x20), *range(0x7F, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A)])
_SPELT_OUT = {char: printable(char) for char in _CONTROLS if char not in "\t\n"}
_SYSTEM_COLUMNS = ("system", "first", "second")
_LATEX_ESCAPES = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", '"': "''"},
    **{"²": r"\textsuperscript{2}", "×": r"$\times$", "…": r"\ldots{}", "α": r"$\alpha$", "·": r"$\cdot$"},
    "`": r"\textasciigrave{}",
}
_UNICODE_TEX = r"""% Needs \usepackage[T1]{fontenc} in pdfLaTeX, which shows an unknown character by its number
\providecommand{\symexpchar}[2]{\ifdefined\Umathchar#1\else\ifcsname u8:\detokenize{#1}\endcsname#1\else[U+#2]\fi\fi}%
"""
Cautions = Mapping[str, Sequence[str]]
"""Sentences by the label of their system."""
Row = Mapping[str, Any]


class Column(NamedTuple):
    """How one column of a frame is shown. KEY_low and KEY_high are its interval, and KEY_episodes its count."""

    key: str
    title: str
    form: Callable[[float], str] | None = None
    """Formats a number. It is None for a column of text."""

    def value(self, row: Row) -> str:
        if row[self.key] is None:
            return "-"
        return self.form(row[self.key]) if self.form else printable(str(row[self.key])).replace("\n", " ")

    def interval(self, row: Row) -> str:
        low, high = row.get(f"{self.key}_low"), row.get(f"{self.key}_high")
        return "" if low is None or high is None or self.form is None else f"[{self.form(low)}, {self.form(high)}]"

    def basis(self, row: Row) -> str:
        """Returns the number of episodes that the figure rests on, if that is not all of the row's."""
        own = row.get(f"{self.key}_episodes")
        return f"n={own:,}" if own and own < row.get("episodes", 0) else ""

    def details(self, row: Row) -> str:
        return f"{self.interval(row)} {self.basis(row)}".strip()

    def text(self, row: Row) -> str:
        return f"{self.value(row)} {self.details(row)}".rstrip()


@dataclass(frozen=True)
class Table:
    """A frame that is saved whole in CSV and Parquet, and of which people are shown some columns."""

    name: str
    title: str
    frame: pl.DataFrame
    columns: Sequence[Column]
    """The part of the frame that people are shown."""
    is_long: bool = False
    """A long table, such as the points of a curve, is not printed, and is folded on the page."""
    names: Mapping[str, str] = field(default_factory=dict)
    """What people are shown for each system's label. The analysis fills it in."""
    notes: Sequence[str] = ()
    """The cautions on its systems, for the files that show only some columns."""
    for_paper: Callable[["Table", Sequence[str]], str] | None = None
    """Writes its LaTeX from the table and its notes, in place of the columns that people are shown."""

    def with_cautions(self, cautions: Cautions) -> "Table":
        """Returns the table with a column `cautions`, which has those on each row's systems, or else on any system."""
        keys = [key for key in _SYSTEM_COLUMNS if key in self.frame.columns]
        places = self.frame.select(keys).rows() if keys else [()] * self.frame.height
        found = {place: cautions_on(dict(zip(keys, place, strict=True)), cautions) for place in set(places)}
        column = pl.Series("cautions", [" ".join(found[place]) or None for place in places], pl.String)
        labels = {label for place in found for label in place} if keys else cautions
        notes = [
            f"{shown_name(self.names, label)}: {' '.join(own)}" for label, own in cautions.items() if label in labels
        ]
        return replace(self, frame=self.frame.with_columns(column), notes=notes)

    def shown_rows(self, most: int | None = None) -> list[dict[str, Any]]:
        return named_rows(self.frame.head(most or self.frame.height), self.names)

    def files(self) -> dict[str, bytes]:
        """Returns the content of each of the table's files, by suffix."""
        parquet = io.BytesIO()
        self.frame.write_parquet(parquet)
        shown = self._titles, self._texts(), [column.form is not None for column in self.columns]
        notes = [printable(note).replace("\n", " ") for note in self.notes]
        texts = {
            "csv": _csv(self.frame),
            "md": _markdown(*shown) + "".join(f"\n{inert_markdown(note)}\n" for note in notes),
            "tex": self.for_paper(self, notes) if self.for_paper else latex(*shown, notes),
        }
        return {"parquet": parquet.getvalue(), **{suffix: text.encode() for suffix, text in texts.items()}}

    def lines(self) -> list[str]:
        numbers = [at for at, column in enumerate(self.columns) if column.form]
        return aligned([self._titles, *self._texts()], right=numbers)

    @property
    def _titles(self) -> list[str]:
        return [printable(column.title).replace("\n", " ") for column in self.columns]

    def _texts(self) -> list[list[str]]:
        return [[column.text(row) for column in self.columns] for row in self.shown_rows()]


class Plot(NamedTuple):
    """A figure that is drawn only when it is needed."""

    name: str
    description: str
    draw: Callable[[], "Figure"]


@dataclass(frozen=True)
class Section:
    """A titled part of a report. Its plots and tables are saved under their names; an empty one is not shown."""

    title: str
    paragraphs: Sequence[str] = ()
    plots: Sequence[Plot] = ()
    tables: Sequence[Table] = ()
    is_open: bool = False
    """Whether the page shows it without a click."""

    @property
    def is_empty(self) -> bool:
        return not self.plots and all(table.frame.is_empty() for table in self.tables)

    def lines(self) -> Iterator[str]:
        yield from (self.title, "-" * len(self.title), *self.paragraphs)
        for table in self.tables:
            if table.is_long:
                yield f"{table.title}: see tables/{table.name}.csv beside the report."
            elif table.frame.height:
                yield from ("", table.title, *(f"  {line}" for line in table.lines()))


def cautions_on(row: Row, cautions: Cautions) -> list[str]:
    """Returns those on the row's system. A row of a pair, or of all systems such as a fit's, names each system."""
    if "system" in row:
        return list(cautions.get(row["system"], ()))
    labels = [row[key] for key in _SYSTEM_COLUMNS if key in row] or list(cautions)
    owners = dict.fromkeys(label if label in cautions else str(label).rpartition(" ")[0] for label in labels)
    return [f"{label}: {text}" for label in owners for text in cautions.get(label, ())]


def named_rows(frame: pl.DataFrame, names: Mapping[str, str]) -> list[dict[str, Any]]:
    """Returns the rows with short names in place of the systems' labels. A system that has no pair has no `second`."""
    keys = [key for key in _SYSTEM_COLUMNS if key in frame.columns]
    return [row | {key: shown_name(names, row[key]) for key in keys if row[key]} for row in frame.to_dicts()]


def shown_name(names: Mapping[str, str], label: str) -> str:
    """Returns the short name for a label, which ends in a setting of the world if a system is compared with itself."""
    system, _, setting = label.rpartition(" ")
    return f"{names[system]} {setting}" if label not in names and system in names else names.get(label, label)


def percent(value: float) -> str:
    return f"{value:.1%}"


def points(value: float) -> str:
    """Formats a difference between two shares in percentage points."""
    return f"{100 * value:+z.1f}"


def rate(value: float) -> str:
    """Formats a rate to three decimals. A rare error must not read as none."""
    return "<0.001" if 0 < value < 0.0005 else f"{value:.3f}"


def amount(value: float) -> str:
    return f"{value:,.1f}"


def number(value: float) -> str:
    """Formats a number of any size to about three digits."""
    if value and abs(value) < 0.001:
        return f"{value:.2g}"
    decimals = sum(abs(value) < limit for limit in (1000, 10, 1))
    return f"{value:z,.{decimals}f}"


def count(value: float) -> str:
    return f"{value:,.0f}"


def signed(value: float) -> str:
    return f"{value:+.3f}"


def p_value(value: float) -> str:
    return "<0.0001" if value < 0.0001 else f"{value:.4f}" if value < 0.1 else f"{value:.2f}"


SYSTEM = Column("system", "system")
CONDITION = Column("cell", "condition")
EPISODES = Column("episodes", "episodes", count)
WORLDS = Column("worlds", "worlds", count)
PROGRESS = [Column("episodes", "done", count), Column("planned", "planned", count)]
COST = Column("cost", "cost", dollars)


def _csv(frame: pl.DataFrame) -> str:
    """Returns CSV with inert text: a terminal would obey an escape, and a spreadsheet would run a formula."""

    def inert(text: pl.Expr) -> pl.Expr:
        return text.cast(pl.String).str.replace_many(_SPELT_OUT).str.replace(r"^(\s*[=+@-]|\t)", "'${1}")

    titles = pl.select(inert(pl.lit(pl.Series(frame.columns, dtype=pl.String)))).to_series()
    cells = frame.with_columns(inert(pl.selectors.by_dtype(pl.String, pl.Categorical) | pl.selectors.enum()))
    return cells.rename(dict(zip(frame.columns, titles, strict=True))).write_csv()


def inert_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$!:@]", r"\\\g<0>", text)


def _markdown(titles: Sequence[str], rows: Sequence[Sequence[str]], numeric: Sequence[bool]) -> str:
    """Returns a Markdown table in which no name is read as markup."""

    def inert(text: str, is_number: bool) -> str:
        return text if is_number else inert_markdown(text)

    rule = ["--:" if is_number else ":--" for is_number in numeric]
    return "".join(f"| {' | '.join(row)} |\n" for row in [titles, rule, *(map(inert, row, numeric) for row in rows)])


def latex(
    titles: Sequence[str],
    rows: Sequence[Sequence[str]],
    numeric: Sequence[bool],
    notes: Sequence[str] = (),
    *,
    bold: Collection[tuple[int, int]] = (),
    rules: Collection[int] = (),
) -> str:
    """Returns a booktabs table. `bold` are cells by row and column, and `rules` the rows with a line above them."""
    columns = "".join("r" if is_number else "l" for is_number in numeric)
    head = " & ".join(map(_latex_cell, titles, numeric))
    lines = [f"\\begin{{tabular}}{{{columns}}}", r"\toprule", rf"{head} \\", r"\midrule"]
    for number, row in enumerate(rows):
        cells = map(_latex_cell, row, numeric)
        line = " & ".join(rf"\textbf{{{cell}}}" if (number, at) in bold else cell for at, cell in enumerate(cells))
        lines += [r"\midrule", rf"{line} \\"] if number in rules else [rf"{line} \\"]
    table = "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])
    comments = "".join(f"% {_latex_cell(note, False)}\n" for note in notes)
    return "% Needs \\usepackage{booktabs}\n" + ("" if table.isascii() else _UNICODE_TEX) + table + comments


def _latex_cell(text: str, is_number: bool) -> str:
    escaped = "".join(map(_latex_char, text))
    if is_number:
        return re.sub(r"-(?=\d)", "$-$", escaped)
    return re.sub(r"([-,])(?=\1)", r"\1{}", escaped)  # TeX would join the pair into a dash or a quotation mark


def _latex_char(char: str) -> str:
    return _LATEX_ESCAPES.get(char) or (char if char.isascii() else f"\\symexpchar{{{char}}}{{{ord(char):04X}}}")
