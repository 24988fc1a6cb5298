"""Finds the stored plays of a plan that no longer match what would play now, and decides what becomes of them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from symexp.core.errors import UsageError
from symexp.io.terminal import counted, tell
from symexp.models.backends import backend_of
from symexp.store.folder import Folder
from symexp.store.index import Index
from symexp.store.journal import Journal
from symexp.store.plays import Differences, MadeBy, Same, accept, read_plays
from symexp.store.removal import set_aside
from symexp.store.running import RunState, alone_in
from symexp.sweep.episode import follows_from
from symexp.sweep.plan import Plan, RunOptions
from symexp.sweep.spec import Episode, EpisodeSpec

_KEEP_REPLIES_VALID = {"code", "task", "gate", "parent"}
"""After a change to these, a journalled reply to the same prompt is still that model's reply."""
_WAYS_ON = """\
Nothing was called or changed. Add one of these to the command:
  on_change=replay  sets them aside and plays them again, which may cost money
  on_change=accept  keeps them, if the change makes no difference to results"""


class Cost(Enum):
    """What it takes to bring an episode up to date."""

    NONE = auto()
    """Its journal has every reply that is needed, or a play that matches is stored too."""
    FREE_PLAY = auto()
    MONEY = auto()
    ASKED_FOR = auto()
    """It is a fork of a play that the user removed."""


class StalePlay(NamedTuple):
    episode: Episode
    batches: Sequence[str]
    """There is none if it is only begun."""
    differences: Differences
    cost: Cost


class Stale:
    """Making one calls nothing and writes nothing."""

    def __init__(self, plan: Plan, options: RunOptions, stored: Index) -> None:
        self._options = options
        self._accepted: list[Differences] = []
        self._going: list[StalePlay] = []
        for play in _stale_plays(plan, options.folder, stored):
            if options.on_change == "accept" and play.differences:
                self._accepted.append(play.differences)
            else:
                self._going.append(play)
        self._needs_an_answer = options.on_change == "stop" and any(play.cost is Cost.MONEY for play in self._going)
        self.afresh = [play.episode for play in self._going if play.cost is not Cost.NONE]
        """The episodes that would be played from their start."""

    def refuse_unasked_cost(self) -> None:
        if self._needs_an_answer:
            raise UsageError("\n".join([*self._causes(), _WAYS_ON]))

    def describe(self) -> Iterator[str]:
        """Yields the lines of a dry run."""
        yield from self._causes() if self._going else ()
        if self._needs_an_answer:
            yield "The run will need on_change=replay, which these figures are for, or on_change=accept."

    def settle(self, state: RunState) -> None:
        """Records what is accepted, and sets the rest aside, so that the run plays it."""
        folder = self._options.folder
        if self._accepted:
            accept(folder, self._accepted)
            episodes = counted(len(self._accepted), "earlier episode")
            tell(f"From now on, {episodes} will count as played by today's version.")
        if not self._going:
            return
        plays: dict[str, list[str]] = {}
        for play in self._going:
            for batch in play.batches:
                plays.setdefault(batch, []).append(play.episode.episode_id)
        with alone_in(folder, state):
            afresh = {episode.episode_id for episode in self.afresh}
            others = {episode_id for ids in plays.values() for episode_id in ids} - afresh
            place = set_aside(folder, plays, journals=afresh, from_journal=others)
        is_free = all(play.cost in (Cost.NONE, Cost.FREE_PLAY) for play in self._going)
        tell("\n".join(self._causes()))
        tell(f"They are played again{', at no cost' if is_free else ''}. The old plays are kept in {place}.")

    def _causes(self) -> Iterator[str]:
        yield f"What played {counted(len(self._going), 'episode')} in {self._options.out} has changed since:"
        causes = Counter(
            "their parents were set aside" if play.cost is Cost.ASKED_FOR else what_changed(key, play.episode.setup)
            for play in self._going
            for key in play.differences or [""]
        )
        yield from (f"  {cause} ({counted(count, 'episode')})" for cause, count in causes.items())


def what_changed(key: str, setup: EpisodeSpec) -> str:
    """Returns words for a key of `made_by`."""
    return {
        "code": f"the code of the agent {setup.agent.name} ({setup.agent.target})",
        "task": f"the code of the task {setup.task.name}",
        "gate": f"the gate's rules for the task {setup.task.name}",
        "weights": f"the files of the model {setup.columns['model']}",
    }.get(key, "their parents, which were played again")


def _stale_plays(plan: Plan, folder: Folder, stored: Index) -> Iterator[StalePlay]:
    recorded, same = read_plays(folder), Same([folder])
    begun = set(folder.journals())
    if not (recorded or begun or folder.files("forks")):
        return
    now = cache(EpisodeSpec.made_by_now)
    for episode in plan:
        setup, episode_id = episode.setup, episode.episode_id
        plays: Mapping[str, MadeBy] = {
            one: recorded.get((one, episode_id), {}) for one in stored.batches_of(episode_id)
        }
        if not plays and episode_id in begun:
            with suppress(UsageError):  # a damaged journal fails its own episode, and no other
                plays = {"": Journal(folder.journal(episode_id)).made_by}
        void = [batch for batch, made_by in plays.items() if setup.is_void(made_by)]
        changed = {batch: found for batch, one in plays.items() if one and (found := same.differences(one, now(setup)))}
        if not (void or changed):
            continue
        batches = [batch for batch in plays if batch and (batch in void or batch in changed)]
        differences = {} if void else {key: pair for found in changed.values() for key, pair in found.items()}
        if 0 < len(batches) < len(plays):
            cost = Cost.NONE
        else:
            cost = Cost.ASKED_FOR if void else _cost_of(episode, differences, folder, is_finished=bool(batches))
        if batches or cost is not Cost.NONE:  # a begun episode whose journal still fits just goes on
            yield StalePlay(episode, batches, differences, cost)


def _cost_of(episode: Episode, differences: Differences, folder: Folder, *, is_finished: bool) -> Cost:
    setup = episode.setup
    if setup.chat is None:
        return Cost.MONEY if setup.has_untracked_cost else Cost.FREE_PLAY
    journal = folder.journal(episode.episode_id)
    if differences.keys() <= _KEEP_REPLIES_VALID and follows_from(journal, episode, to_its_end=is_finished):
        return Cost.NONE
    price = backend_of(setup.chat.model).price()
    return Cost.FREE_PLAY if price and price.free else Cost.MONEY
