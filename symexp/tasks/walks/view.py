"""Shows one imported walk step by step. The replay draws its graph as the agent knew it."""

from collections.abc import Mapping, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

from symexp.analysis.episode_view import MARK_OF_CASE, EpisodeView, Verdict
from symexp.core.metric import Case, KnownWorld, Reason
from symexp.tasks.walks.records import Seen, WalkStep, replayed

Spot = tuple[float, float]
_COMPASS = {"north": (0, -1), "south": (0, 1), "east": (1, 0), "west": (-1, 0)}
_COMPASS |= {"up": (0, -1), "down": (0, 1), "right": (1, 0), "left": (-1, 0)}
_SIDES = [(1, 0), (0, 1), (-1, 0), (0, -1)]
_CORNERS = [(1, 1), (-1, 1), (1, -1), (-1, -1)]
_STUB = 0.42
"""The length of an exit with no known end."""
_CASE_WORDS = {
    Case.NOTHING_READY: "No task was ready, so the targets were whatever it had not yet tried.",
    Case.GOAL_READY: "The goal was ready, so it was the only target.",
    Case.NO_FRONTIER: "Nothing was left to try, so the ready tasks were the targets.",
    Case.READY_AND_FRONTIER: "The ready tasks and whatever it had not yet tried were all targets.",
}
_REASON_WORDS = {
    Reason.INVALID: "it was refused, or named no action",
    Reason.NO_GAIN: "it came no nearer to any target",
    Reason.LOOP: "it closed a loop while there were several targets",
    Reason.EDGE_REUSE: "it used an exit more than twice since its last progress",
    Reason.CELL_REUSE: "it entered a place more than twice since its last progress",
}


class WalkView(EpisodeView):
    viewer = "graph"
    assets = (Path(__file__).with_name("replay.js"), Path(__file__).with_name("replay.css"))

    @property
    def place(self) -> str:
        """A walk has no seed. It is known by its world, its run or both."""
        row = self.episode.row
        run = f"run {row['repeat']}" if row["repeat"] or not row["map_id"] else ""
        return ", ".join(filter(None, [row["cell"], row["map_id"], run]))

    def verdict(self, step: Mapping[str, Any]) -> Verdict:
        case, reason = Case(step["metric_case"]), step["error_reason"]
        if reason:
            return Verdict(
                f"{_CASE_WORDS[case]} This is an error ({reason}): {_REASON_WORDS[reason]}.", MARK_OF_CASE[case]
            )
        return Verdict(f"{_CASE_WORDS[case]} This step {'is not judged' if step['error'] is None else 'is no error'}.")

    def replay_data(self) -> Mapping[str, Any]:
        """Each of the `states` is what was known between two progresses, by the numbers of the `nodes`."""
        spec, details = self.episode.spec, self.episode.details
        steps = [WalkStep(**{key: one[key] for key in one if key != "target_age"}) for one in details]
        moments = []  # the place and what was known, before each step and at the end
        for walk in replayed(Seen(**spec["start"]), spec.get("goal"), steps):
            moments.append((walk.place, walk.known))
        knowns = list(dict.fromkeys(known for _, known in moments))
        spots = _lay_out(moments[0][0], knowns)
        numbers = {name: number for number, name in enumerate(spots)}
        visited_from = {name: at for at, known in reversed(list(enumerate(knowns))) for name in known.visited}
        spans: dict[tuple[int, int], list[int]] = {}
        for at, known in enumerate(knowns):
            for place, exits in known.exits.items():
                for end in exits.values():
                    spans.setdefault((numbers[place], numbers[end]), [at, at])[1] = at
        states = [
            [sorted(numbers[name] for name in known.targets), [[task, numbers[at]] for task, at in known.ready.items()]]
            for known in knowns
        ]
        rows = zip(self.episode.steps.select("split", "t", "action").rows(), steps, strict=True)
        return {
            **self.with_verdicts((split, t, action or "(no call)", step.text) for (split, t, action), step in rows),
            "legs": walk.losses(),
            "nodes": [[name, *spot, visited_from.get(name, len(knowns))] for name, spot in spots.items()],
            "edges": [[*ends, *span] for ends, span in spans.items()],
            "states": states,
            "moments": [[numbers[place], knowns.index(known)] for place, known in moments],
        }


def _lay_out(start: str, knowns: Sequence[KnownWorld]) -> dict[str, Spot]:
    """Puts each place beside the one from which it was first seen: in its exit's direction, or where there is room."""
    spots: dict[str, Spot] = {start: (0, 0)}
    taken = {spots[start]}

    def put(name: str, near: Spot, wish: Spot | None, reach: float) -> None:
        # Further and further out. A thing to try takes a corner, which leaves the sides to the exits.
        around = [*_CORNERS, *_SIDES] if reach == _STUB else [*_SIDES, *_CORNERS]
        offsets = chain([wish] if wish else [], ((dx * ring, dy * ring) for ring in count(1) for dx, dy in around))
        places = ((round(near[0] + dx * reach, 2), round(near[1] + dy * reach, 2)) for dx, dy in offsets)
        spots[name] = next(spot for spot in places if spot not in taken)
        taken.add(spots[name])

    for known in knowns:
        for place in (*known.exits, *known.ready.values()):
            if place not in spots:
                put(place, (0, 0), None, 1)
            for name, end in known.exits.get(place, {}).items():
                if end not in spots:
                    put(end, spots[place], _COMPASS.get(name.lower()), _STUB if "\n" in end else 1)
    return spots
