"""The paper's tables with these results: the matrix, steering, memory and names. Their LaTeX is fit to print."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import groupby

import polars as pl

from symexp.analysis.aggregate import Scale, estimates
from symexp.analysis.measures import STEPS, Measure
from symexp.analysis.options import find_key
from symexp.analysis.pairs import Treatment, planned_systems, treatment_pairs
from symexp.analysis.systems import Grouped
from symexp.analysis.tables import EPISODES, SYSTEM, Column, Section, Table, latex
from symexp.tasks.grid.report.tables import MEASURES, SOLVED_STEPS

# From Park et al., arXiv:2604.13151: Table 2, and Table 3. None stands for a figure that we could not read.
_MEMORY = [
    ("Gemini 3.1 Flash Lite", "without", 0.519, 0.172, 0.135, 94.3),
    ("Gemini 3.1 Flash Lite", "with", 0.889, None, 0.071, 68.0),
    ("GPT-4.1", "without", 0.630, 0.297, 0.160, 92.5),
    ("GPT-4.1", "with", 0.926, 0.053, 0.044, 66.1),
]
_NAMES = [
    ("Gemini 3.1 Flash Lite", "codes", 0.25, 0.181, 0.091, 143.0),
    ("Gemini 3.1 Flash Lite", "meaningful", 0.25, None, 0.015, 131.5),
    ("GPT-4.1", "codes", 0.15, 0.284, 0.017, 142.3),
    ("GPT-4.1", "meaningful", 0.45, 0.177, 0.029, 131.2),
]
PUBLISHED_FIT = (
    "Published by Park et al. (arXiv:2604.13151), for their 13 models with other prompts and maps: R² is 0.947 against "
    "log exploration error and 0.006 against exploitation error."
)
_OURS, _THEIRS = "these results", "Park et al. (other prompts and maps)"
_ABOUT_PUBLISHED = (
    "The rows of Park et al. are their published figures, from Table {} of arXiv:2604.13151. They come from other "
    "prompts and maps, so compare the direction of an effect and not its level. The paired comparisons test ours."
)
_ABOUT_LATEX = "The .tex files of these tables, and of the table on memory, have few columns and the best in bold."


def paper_sections(grouped: Grouped, fitted: Sequence[str], published: bool) -> list[Section]:
    """`fitted` are the systems of the regression. With `published`, the LaTeX has the authors' rows too."""
    table = partial(_sides_table, published=published)
    memory = table("memory", "With and without the memory summary", _with_memory(grouped), SOLVED_STEPS, _MEMORY)
    names = table("names", "With codes and with meaningful names", _with_both_names(grouped), STEPS, _NAMES)
    steering = table("steering", "With each steering prompt", _with_steering(grouped), SOLVED_STEPS, [])
    return [
        Section("Memory", [_ABOUT_PUBLISHED.format(2)], tables=[memory]),
        Section("Meaningful names", [_ABOUT_PUBLISHED.format(3)], tables=[names]),
        Section("Tables for a paper", [_ABOUT_LATEX], tables=[_matrix(grouped, fitted), steering]),
    ]


def _matrix(grouped: Grouped, labels: Sequence[str]) -> Table:
    measures, shared = [*MEASURES, SOLVED_STEPS], grouped.shared(labels)
    rows = estimates(shared, ["system"], {one.key: one.scale for one in measures})
    rows = grouped.in_order(rows.join(shared.group_by("system").len("episodes"), on="system"))
    columns = [SYSTEM, EPISODES, *(one.column for one in measures)]
    writer = partial(_for_paper, side=None, measures=measures, published=False)
    title = "The systems of the regression, on its worlds"
    return Table("matrix", title, rows, columns, is_long=True, for_paper=writer)


def _with_memory(grouped: Grouped) -> list[pl.DataFrame]:
    pairs = _pairs(grouped, Treatment.MEMORY)
    return _side_by_side(grouped, [{plain: "without", helped: "with"} for helped, plain in pairs])


def _with_steering(grouped: Grouped) -> list[pl.DataFrame]:
    groups: dict[str, dict[str, str]] = {}
    for steered, plain in _pairs(grouped, Treatment.STEERING):
        if grouped.shared([steered, plain]).height:
            groups.setdefault(plain, {plain: "none"})[steered] = str(grouped.systems[steered].prompt).rpartition("-")[2]
    return _side_by_side(grouped, groups.values())


def _pairs(grouped: Grouped, treatment: Treatment) -> list[tuple[str, str]]:
    """Return each treated system with its plain one, whatever the user chose to compare."""
    return [pair[:2] for pair in treatment_pairs(planned_systems(grouped)) if pair.treatment is treatment]


def _side_by_side(grouped: Grouped, groups: Iterable[Mapping[str, str]]) -> list[pl.DataFrame]:
    """Return each group's episodes on its shared worlds. A group has the `side` of each label, the plain one first."""
    parts, names = [], list(grouped.names.values())
    for sides in groups:
        plain = next(iter(sides))
        episodes = grouped.in_order(grouped.shared(grouped.comparable(list(sides))))
        episodes = episodes.sort(pl.col("system") != plain, maintain_order=True)
        parts.append(episodes.with_columns(side=pl.col("system").replace(sides), name=pl.lit(grouped.names[plain])))
    return sorted((part for part in parts if part.height), key=lambda part: names.index(part["name"][0]))


def _with_both_names(grouped: Grouped) -> list[pl.DataFrame]:
    """Return each model's episodes on the maps that it played with both kinds of name."""
    has_codes = find_key("env.names", grouped.results).text == "codes"
    episodes = grouped.episodes.filter(pl.col("model").is_not_null()).with_columns(
        side=pl.when(has_codes).then(pl.lit("codes")).otherwise(pl.lit("meaningful")),
        name=pl.col("system").replace_strict(grouped.names, return_dtype=pl.String).str.replace(r" names=\S+", ""),
    )
    twins = episodes.filter(pl.col("side").n_unique().over("name", "layout") == 2)
    return [part.sort("side", maintain_order=True) for part in grouped.in_order(twins).partition_by("name")]


def _sides_table(
    name: str, title: str, parts: list[pl.DataFrame], steps: Measure, theirs: Sequence[object], published: bool
) -> Table:
    """Return a row for each `side` of each part's episodes, and then the authors' rows."""
    measures = [*MEASURES, steps]
    scales: dict[str, Scale | None] = {**{one.key: one.scale for one in MEASURES}, steps.key: None}
    schema = {"name": pl.String, "side": pl.String, **dict.fromkeys(scales, pl.Float64)}
    ours = [
        estimates(part, ["name", "side"], scales)
        .join(part.group_by("side").len("episodes"), on="side", maintain_order="left")
        .select(pl.lit(_OURS).alias("source"), pl.all())
        for part in parts
    ]
    authors = pl.DataFrame(theirs, schema, orient="row").with_columns(source=pl.lit(_THEIRS))
    rows = pl.concat([*ours, authors], how="diagonal").rename({"name": "system", "side": name})
    columns = [Column("source", "source")] if theirs else []
    columns += [SYSTEM, Column(name, name), *([EPISODES] if ours else []), *(one.column for one in measures)]
    writer = partial(_for_paper, side=name, measures=measures, published=published)
    return Table(name, title, rows if ours else rows.clear(), columns, for_paper=writer)


def _for_paper(
    table: Table, notes: Sequence[str], side: str | None, measures: Sequence[Measure], published: bool
) -> str:
    """Return LaTeX without intervals. The best figure is bold: among each system's sides, or else among all rows."""
    rows = [row for row in table.shown_rows() if published or row.get("source") != _THEIRS]
    texts: list[list[str]] = []
    bold, rules = set(), set()
    for _, members in groupby(rows, lambda row: side and (row["source"], row["system"])):
        own, top = list(members), len(texts)
        for number, row in enumerate(own):
            name = SYSTEM.value(row) + (" (Park et al.)" if row.get("source") == _THEIRS else "")
            who = ["" if number else name, Column(side, side).value(row)] if side else [name]
            texts.append([*who, *(one.column.value(row) for one in measures)])
        for at, measure in enumerate(measures, 2 if side else 1):
            values = [row[measure.key] for row in own if row[measure.key] is not None]
            best = measure.form((max if measure.better == "higher" else min)(values, default=0))
            winners = {(number, at) for number in range(top, len(texts)) if texts[number][at] == best}
            bold |= winners if len(winners) < len(values) else set()
        rules |= {top} if top else set()
    who = ["Model", side.capitalize()] if side else ["System"]
    titles = [*who, *(one.title.capitalize() for one in measures)]
    return latex(titles, texts, [at >= len(who) for at in range(len(titles))], notes, bold=bold, rules=rules)
