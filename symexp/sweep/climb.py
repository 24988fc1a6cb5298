"""`climb=true`: a system plays a ladder one rung at a time, and stops once it clearly fails. See docs/worlds.md."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from symexp.core.protocols import Status
from symexp.core.task import MayBeOnLadder
from symexp.io.terminal import counted
from symexp.store.folder import Folder, read_rows
from symexp.sweep.plan import Plan
from symexp.sweep.spec import Episode, EpisodeSpec

_BY_CHANCE = 0.05


def clearly_fails(solved: Sequence[float], worlds: int) -> bool:
    """Whether the last rung, or the last few together, had fewer successes than a fair coin would plausibly give.

    `solved` has the number of worlds solved on each rung so far. With repeats, a world counts by its share.
    """
    for first in range(len(solved)):
        tosses, heads = worlds * (len(solved) - first), math.ceil(round(sum(solved[first:]), 9))
        if sum(math.comb(tosses, count) for count in range(heads + 1)) / 2**tosses <= _BY_CHANCE:
            return True
    return False


class Climb:
    """It decides on whole rungs alone, from the stored episodes, so a resumed run decides as the first would have.

    A rung is planned only once it is reached. So one that is never played is not missing from any sweep.
    """

    def __init__(self, plan: Plan, folder: Folder, *, is_on: bool) -> None:
        self._plan, self._folder = plan, folder
        rungs: dict[tuple[str, str], list[tuple[int, EpisodeSpec]]] = defaultdict(list)
        for setup in plan.setups:
            if is_on and isinstance(setup.condition, MayBeOnLadder) and (rung := setup.condition.rung):
                rungs[setup.columns["system_id"], rung.ladder].append((rung.number, setup))
        self._ladders = [[setup for _, setup in sorted(own, key=lambda one: one[0])] for own in rungs.values()]
        self._is_solved: dict[str, bool] = {}
        self._read: set[Path] = set()

    @property
    def has_ladder(self) -> bool:
        return any(len(ladder) > 1 for ladder in self._ladders)

    def stages(self) -> Iterator[Plan]:
        """What is not on a ladder comes with the first rungs. Store each stage before asking for the next."""
        higher = {setup for ladder in self._ladders for setup in ladder[1:]}
        yield self._plan.only(lambda setup: setup not in higher)
        for height in range(1, max(map(len, self._ladders), default=0)):
            due = set()
            for ladder, solved, has_failed in self._standings():
                highest = len(solved) - 1 if has_failed else len(solved)  # the rung where it stopped, or the next
                if height <= highest and height < len(ladder):
                    due.add(ladder[height])
            if due:
                yield self._plan.only(due.__contains__)

    def needed(self) -> Plan:
        """Returns the plan without the rungs above those where a system has stopped."""
        spared = {setup for ladder, solved, failed in self._standings() if failed for setup in ladder[len(solved) :]}
        return self._plan.only(lambda setup: setup not in spared)

    def notes(self) -> Iterator[str]:
        worlds = len(self._plan.seeds)
        for ladder, solved, has_failed in self._standings():
            if has_failed and (spared := len(ladder) - len(solved)):
                columns = ladder[len(solved) - 1].columns
                system = _name(ladder[0], [other[0] for other in self._ladders])
                yield (
                    f"{system} stopped at {columns['cell']}, where it solved {solved[-1]:.3g} of "
                    f"{counted(worlds, 'world')}. That spares {counted(spared, 'higher rung')}, which climb=false "
                    "would play."
                )

    def _standings(self) -> Iterator[tuple[list[EpisodeSpec], list[float], bool]]:
        """Yields each ladder, the worlds solved on its finished rungs up to any stop, and whether it has stopped."""
        for file in self._folder.files("episodes") if self._ladders else ():
            if file not in self._read:
                statuses = read_rows(file, "episode_id", "status")
                self._is_solved |= {key: status == Status.SOLVED for key, status in statuses}
                self._read.add(file)
        seeds, repeats = self._plan.seeds, self._plan.repeats
        for ladder in self._ladders:
            solved: list[float] = []
            has_failed = False
            for setup in ladder:
                ids = [Episode(setup, seed, repeat).episode_id for seed in seeds for repeat in range(repeats)]
                if has_failed or not all(key in self._is_solved for key in ids):
                    break
                solved.append(sum(self._is_solved[key] for key in ids) / repeats)
                has_failed = clearly_fails(solved, len(seeds))
            yield ladder, solved, has_failed


def _name(setup: EpisodeSpec, all_setups: Sequence[EpisodeSpec]) -> str:
    """Its model or agent, and whatever tells it from the others of that name."""

    def words(one: EpisodeSpec) -> list[str]:
        config, named = json.loads(one.columns["config"]), one.columns
        settings = (item for part in ("agent", "model") for item in config.get(part, {}).items())
        own = (f"{key}={value}" for key, value in settings if key not in ("name", "memory"))
        return [*(f"{key}={named[key]}" for key in ("agent", "prompt")), *own]

    name = setup.columns["model"] or setup.agent.name
    namesakes = [words(one) for one in all_setups if (one.columns["model"] or one.agent.name) == name]
    return " ".join([name, *(word for word in words(setup) if not all(word in other for other in namesakes))])
