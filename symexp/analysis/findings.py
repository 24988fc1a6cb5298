"""Who leads and what helped: the rankings, and the sentences on them and on the paired comparisons."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from symexp.analysis.aggregate import means
from symexp.analysis.compare import LIKELY, SIGNIFICANT, Certainty, compare_pairs, judged
from symexp.analysis.measures import ERROR_RATES, Measure
from symexp.analysis.pairs import Pair, Treatment
from symexp.analysis.systems import LANGUAGE_MODELS, SCRIPTED, SIMULATED, Grouped, families
from symexp.analysis.tables import Row, named_rows, p_value
from symexp.io.terminal import counted, dollars, listed

_SUBJECTS: Mapping[Treatment | None, str] = {
    Treatment.MEMORY: "The memory summary",
    Treatment.STEERING: "Steering by the prompt",
    Treatment.SUMMARIES: "Summarising the history",
    Treatment.SPLITS: "Splitting the budget",
    Treatment.GATE: "The gate",
    Treatment.REASONING: "Asking for reasons",
}
# What a treatment did, and how one of any other pair stands to the other.
_VERBS = {
    "better": ("clearly helped", "clearly beats"),
    "worse": ("clearly hurt", "is clearly behind"),
    "likely better": ("seems to have helped", "seems to beat"),
    "likely worse": ("seems to have hurt", "seems to be behind"),
    "unclear": ("had no clear effect on", "cannot yet be told from"),
    "same": ("made no difference to", "ties with"),
}
_MOST_TOLD, _MOST_NAMED = 2, 4


class Ranking:
    """Rival systems in the order of one score, on the worlds that all of them have finished.

    `family` is the rivals', if it must be named to tell them from other systems or from real models.
    """

    def __init__(self, grouped: Grouped, labels: Sequence[str], measure: Measure, family: str | None) -> None:
        self._grouped, self._measure, self.family = grouped, measure, family
        self.rivals = grouped.comparable(labels)
        self._left_out = [label for label in labels if label not in self.rivals]
        self.part = grouped.systems[self.rivals[0]].part
        self._shared = grouped.shared(self.rivals)
        self.worlds = self._shared["layout"].n_unique()
        rows = grouped.in_order(means(self._shared, ["system"], [measure.key])).drop_nulls()
        rows = rows.with_columns(pl.col(measure.key).round(12))
        self.scores = rows.sort(measure.key, descending=measure.better == "higher", maintain_order=True).rows()
        """The label and mean of each rival that has one, best first."""
        self.test: Row | None = None
        """The row of `judged` for the leader against the runner-up, or None if no system leads."""
        if len(self.scores) > 1 and self.scores[0][1] != self.scores[1][1]:
            pair = Pair(self.scores[0][0], self.scores[1][0])
            (self.test,) = judged(compare_pairs(grouped.with_episodes(self._shared), [pair], [measure])).to_dicts()

    @property
    def has_clear_leader(self) -> bool:
        return self.test is not None and self.test["verdict"] == Certainty.CLEAR

    def sentence(self, place: str) -> str:
        """Returns who leads, where, and how surely. `place` names the task or condition, if that is needed."""
        setting = ", ".join(self._setting(place))
        text = f"{setting[0].upper()}{setting[1:]}, {self._lead()}" if setting else self._lead()
        if not setting and not self.test:  # otherwise it begins with a name, which keeps its case
            text = text[0].upper() + text[1:]
        if left_out := [self._grouped.names[label] for label in self._left_out]:
            text += f" Not ranked, with too few of these worlds: {listed(left_out)}."
        return text

    def _setting(self, place: str) -> Iterator[str]:
        is_ranked = len(self.scores) > 1
        if is_ranked and self._grouped.results.missing["system"].is_in(self.rivals).any():
            yield "so far"
        if place or self.part:
            yield " ".join(filter(None, [place and f"on {place}", self.part and f"at {self.part}"]))
        if self.family:
            yield f"among the {self.family}"
        if is_ranked and self._shared.height < self._grouped.episodes_of(self.rivals).height:
            worlds = f"the {self.worlds:,} worlds" if self.worlds > 1 else "the one world"
            everyone = "both" if len(self.rivals) == 2 else f"all {len(self.rivals)}"
            yield f"on {worlds} that {everyone} have finished"

    def _lead(self) -> str:
        names, measure = self._grouped.names, self._measure
        if len(self.scores) < 2:
            return f"the {len(self.rivals)} systems have no finished world in common, so they are not ranked."
        (leader, best), (runner_up, next_best) = self.scores[:2]
        if self.test is None:
            tied = [names[label] for label, score in self.scores if score == best]
            who = "each has" if len(tied) == len(self.scores) else f"{listed(tied)} tie at"
            return f"no system leads in {measure.title}: {who} {measure.form(best)}."
        how_sure = f" ({sureness(self.test)})" if self.test["worlds"] else ""
        return (
            f"{names[leader]} has the {'highest' if measure.better == 'higher' else 'lowest'} {measure.title}, "
            f"{measure.form(best)} against {measure.form(next_best)} for {names[runner_up]}{how_sure}."
        )


def rank(grouped: Grouped, measure: Measure, *, scripts_compete: bool = False) -> list[Ranking]:
    """Returns a ranking for each family that has more than one system.

    With `scripts_compete`, a model that has no rival of its kind is ranked among the scripted agents.
    """
    found = families(grouped)
    if scripts_compete and found.keys() == {LANGUAGE_MODELS, SCRIPTED} and len(found[LANGUAGE_MODELS]) == 1:
        found = {"": [*found[LANGUAGE_MODELS], *found[SCRIPTED]]}
    rankings = []
    for family, labels in found.items():
        named_family = family if len(found) > 1 or family == SIMULATED else None
        for part in dict.fromkeys(grouped.systems[label].part for label in labels):
            rivals = [label for label in labels if grouped.systems[label].part == part]
            if len(rivals) > 1:
                rankings.append(Ranking(grouped, rivals, measure, named_family))
    return rankings


def leaders(grouped: Grouped, measure: Measure, place: str = "", *, scripts_compete: bool = False) -> list[str]:
    """Returns a sentence on each ranking. `place` names the task or condition, if that is needed.

    Where `--by` has split the worlds, one sentence on all the parts comes first.
    """
    rankings = rank(grouped, measure, scripts_compete=scripts_compete)
    parts = [one for one in rankings if one.family == rankings[0].family]
    overall = [_leaders_of_parts(parts, measure, grouped.names)] if len(parts) > 1 else []
    return overall + [ranking.sentence(place) for ranking in rankings]


def _leaders_of_parts(rankings: Sequence[Ranking], measure: Measure, names: Mapping[str, str]) -> str:
    places: dict[str, list[str]] = {}
    for one in rankings:
        who = "no system leads"
        if one.test:
            name = names[one.scores[0][0]].removesuffix(f" {one.part}")
            who = f"{name} clearly leads" if one.has_clear_leader else f"{name} leads, though not clearly,"
        places.setdefault(who, []).append(one.part)
    clauses = [f"{who} at {listed(parts, len(parts))}" for who, parts in places.items()]
    among = f" among the {rankings[0].family}" if rankings[0].family else ""
    return f"In {measure.title}{among}, {'; '.join(clauses)}."


def treatment_effects(grouped: Grouped, rows: pl.DataFrame, measures: Sequence[Measure]) -> list[str]:
    """Returns what each treatment did to the first measure. `rows` come from `compare.judged`.

    A steering prompt is meant to move the two error rates, so it is judged on those as well.
    """
    tested = named_rows(rows.filter(pl.col("worlds") > 0), grouped.names)
    errors = [one for one in measures[1:] if one.key in {rate.key for rate in ERROR_RATES}]
    found = []
    for treatment in (*Treatment, None) if measures else ():
        own = [row for row in tested if row["treatment"] == treatment]
        subject = _SUBJECTS.get(treatment, "")
        if treatment is Treatment.STEERING and errors and any(row["verdict"] != Certainty.SAME for row in own):
            each = [_effect_on(own, subject, measures[:1]), *(_effect_on(own, "It", [one]) for one in errors)]
            found.append(" ".join(filter(None, each)))
        else:
            found.append(_effect_on(own, subject, measures))
    return list(filter(None, found))


def _effect_on(rows: Sequence[Row], subject: str, measures: Sequence[Measure]) -> str:
    """Returns a sentence on the first measure in one treatment's rows, or nothing if none of them has it."""
    main = [row for row in rows if row["metric"] == measures[0].key]
    if len(main) > _MOST_TOLD:
        return _summary_of_pairs(main, subject, measures[0])
    main.sort(key=lambda row: -abs(row["difference"]))
    clauses = [_effect_clause(row, measures[0]) + _side_effect(row, rows, measures) for row in main]
    if not clauses:
        return ""
    return f"{subject} {'. It '.join(clauses)}." if subject else f"{'; '.join(clauses)}."


def clear_differences(grouped: Grouped, rows: pl.DataFrame, measures: Sequence[Measure]) -> Iterator[str]:
    """Yields a sentence on each of the clearest differences in each measure."""
    for measure in measures:
        clear = rows.filter(metric=measure.key, verdict=Certainty.CLEAR.value)
        for row in named_rows(clear.sort("p_holm", maintain_order=True).head(_MOST_NAMED), grouped.names):
            yield (
                f"{row['first']} has {_side(row)} {measure.title} than {row['second']}{_place(row)}: "
                f"{measure.form(row['first_mean'])} against {measure.form(row['second_mean'])} on the "
                f"{row['worlds']:,} worlds where both have that score ({_p_text(row)})."
            )


def _effect_clause(row: Row, measure: Measure) -> str:
    did, stands = _VERBS[_outcome(row, measure)]
    now, before = measure.form(row["first_mean"]), measure.form(row["second_mean"])
    if row["treatment"] is None:
        who = f"{row['first']} {stands} {row['second']}{_place(row)}"
        return f"{who} ({measure.title} {now} against {before}; {p_or_doubt(row)})"
    return f"{did} {_treated_name(row)} ({measure.title} {now} with it and {before} without; {p_or_doubt(row)})"


def _side_effect(main: Row, rows: Sequence[Row], measures: Sequence[Measure]) -> str:
    """Returns a clause on a clear change in another score, where the main one shows none."""
    if main["verdict"] == Certainty.CLEAR:
        return ""
    same_pair = [row for row in rows if all(row.get(key) == main.get(key) for key in ("first", "second", "cell"))]
    clear = {row["metric"]: row for row in same_pair if row["verdict"] == Certainty.CLEAR}
    for measure in measures[1:]:
        if row := clear.get(measure.key):
            now, before = measure.form(row["first_mean"]), measure.form(row["second_mean"])
            link = "and" if _outcome(main, measures[0]) == f"likely {_outcome(row, measure)}" else "though"
            return f", {link} its {measure.title} is clearly {_side(row)} ({now} against {before})"
    return ""


def _summary_of_pairs(rows: Sequence[Row], subject: str, measure: Measure) -> str:
    """Returns one sentence on many pairs, which gives figures for the largest difference alone."""
    clear = [row for row in rows if row["verdict"] == Certainty.CLEAR]
    largest = max(clear or rows, key=lambda row: abs(row["difference"]))
    told = _effect_clause(largest, measure)
    if not subject:
        return f"Of {len(rows)} pairs, {len(clear) or 'none'} differ clearly in {measure.title}; at most, {told}."
    others: dict[str, list[str]] = {did: [] for did, _ in _VERBS.values()}
    for row in rows:
        if row is not largest:
            others[_VERBS[_outcome(row, measure)][0]].append(_treated_name(row))
    clauses = [f"{did} {listed(whom, _MOST_TOLD)}" for did, whom in others.items() if whom]
    return f"{subject} {told}; it {', and '.join(clauses)}."


def _outcome(row: Row, measure: Measure) -> str:
    """Returns the key of `_VERBS` for a comparison."""
    side = "better" if (row["difference"] > 0) == (measure.better == "higher") else "worse"
    if row["verdict"] == Certainty.CLEAR:
        return side
    if row["verdict"] in LIKELY:
        return f"likely {side}"
    return "same" if row["verdict"] == Certainty.SAME else "unclear"


def _treated_name(row: Row) -> str:
    # There are several ways to steer or to split, and the treated system's name says which.
    side = "first" if row["treatment"] in (Treatment.STEERING, Treatment.SPLITS) else "second"
    return f"{row[side]}{_place(row)}"


def _side(row: Row) -> str:
    return "higher" if row["difference"] > 0 else "lower"


def _place(row: Row) -> str:
    return f" on {row['cell']}" if "cell" in row else ""


def sureness(row: Row) -> str:
    """Returns a clause on a judged row, such as "the gap could be chance, p = 0.25; about 6 more seeds should tell"."""
    p, certainty = _p_text(row), Certainty(row["verdict"])
    if certainty is Certainty.CLEAR:
        return f"the gap is unlikely to be chance, {p}"
    if certainty is Certainty.SAME:
        return "they tie on every world" if not row["first_higher"] + row["second_higher"] else "wins and losses cancel"
    if row["clusters"] == 1:
        return "one independent world cannot tell whether that is chance"
    if certainty is Certainty.TOO_FEW:
        differing = row["differing_clusters"]
        why = (
            f"the gap looks real, but {counted(differing, _unit(row))} with a difference "
            f"cannot give a p below {p_value(2 / 2**differing)}"
        )
    elif certainty is Certainty.UNADJUSTED:
        why = f"p {_equals(row['p'])} alone, but {p_value(row['p_holm'])} once adjusted for {row['tests']} comparisons"
    elif certainty is Certainty.BORDERLINE and row["p"] < SIGNIFICANT:
        why = f"that is borderline: {p}, but the gap's interval includes 0"
    elif certainty is Certainty.BORDERLINE:
        why = f"that is borderline: the gap's interval leaves out 0, but the exact test gives {p}"
    else:
        why = f"the gap could be chance, {p}"
    return f"{why}; {_what_would_settle(row)}"


def p_or_doubt(row: Row) -> str:
    """Returns the p of a clear difference, and for any other the clause of `sureness`."""
    return _p_text(row) if row["verdict"] == Certainty.CLEAR else sureness(row)


def _p_text(row: Row) -> str:
    return f"{'adjusted ' if row['tests'] > 1 else ''}p {_equals(row['p_holm'])}"


def _equals(p: float) -> str:
    text = p_value(p)
    return text.replace("<", "< ") if text.startswith("<") else f"= {text}"


def _unit(row: Row) -> str:
    return "world" if row["clusters"] == row["worlds"] else "independent world"


def _what_would_settle(row: Row) -> str:
    if row["more_worlds"] is None:
        return "it is too small for any likely number of seeds to settle"
    more = counted(row["more_seeds"], "more seed") if row["more_seeds"] else counted(row["more_worlds"], "more world")
    more += f" {row['which_seeds']}" if row["which_seeds"] else ""
    return f"about {more}{f', costing {dollars(cost)},' if (cost := row['more_cost']) else ''} should tell"
