"""Everything that was billed for some results, played or not."""

from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Self

import polars as pl

from symexp.core.errors import UsageError
from symexp.io.terminal import counted, dollars, listed
from symexp.store.folder import Folder, read_record
from symexp.store.journal import Journal
from symexp.store.migrations import wrote_no_bills
from symexp.store.reader import Results


@dataclass(frozen=True)
class Spend:
    """Dollars, but for the two counts."""

    played: float = 0.0
    """The replies of finished episodes, as in their `cost`."""
    not_played: float = 0.0
    """Other replies to finished episodes: broken off, withheld, or cut off at a limit that the cap had lowered."""
    unfinished: float = 0.0
    diagnoses: float = 0.0
    unknown_requests: int = 0
    """Those that may have been billed and told no cost, such as one in flight at a crash."""
    unknown_at_most: float = 0.0
    unpriced_episodes: int = 0
    """Those whose model has no known price, or whose player symexp cannot see into."""

    def __add__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, one.name) + getattr(other, one.name) for one in fields(self)))

    @property
    def billed(self) -> float:
        return self.played + self.not_played + self.unfinished + self.diagnoses

    def as_json(self) -> dict[str, float]:
        return {"billed": self.billed, **asdict(self)}

    def amount(self) -> str:
        """Returns the whole in words, such as "$3.10, and up to $0.20 for 1 request of unknown cost"."""
        parts = [dollars(self.billed)] if self.billed or not self.unpriced_episodes else []
        if self.unknown_requests:
            requests = counted(self.unknown_requests, "request")
            parts.append(f"up to {dollars(self.unknown_at_most)} for {requests} of unknown cost")
        if self.unpriced_episodes:
            parts.append(f"unknown for {counted(self.unpriced_episodes, 'episode')}")
        return ", and ".join(parts)

    def sentence(self) -> str | None:
        """Returns None if nothing is known to have been billed."""
        if not (self.billed or self.unknown_requests):
            return None
        return f"Billed in all: {self.amount()}. {self.beyond_the_tables() or ''}".strip()

    def beyond_the_tables(self) -> str | None:
        """Returns a sentence on what was billed and is in no episode's `cost`, if anything was."""
        beside = {
            "replies that were not played": self.not_played,
            "unfinished episodes": self.unfinished,
            "diagnoses": self.diagnoses,
        }
        parts = [f"{dollars(amount)} for {what}" for what, amount in beside.items() if amount]
        return f"That includes {listed(parts)}." if parts else None


def spend_by_episode(results: Results, further: Iterable[str] = ()) -> dict[str, Spend]:
    """Returns what each episode cost, finished or not, with its diagnoses. `further` ones are in no plan or table."""
    with_model = results.filter(pl.col("model").is_not_null())
    bills = {
        row["episode_id"]: row
        for _, rows in with_model.parts("bills", None, "the spend may lack their unplayed replies")
        for row in rows.iter_rows(named=True)
    }
    spends: dict[str, Spend] = {}
    paid = results.episodes.filter(pl.col("cost").ne_missing(0) | pl.col("episode_id").is_in(list(bills)))
    for episode_id, cost, version, file in paid.select("episode_id", "cost", "symexp_version", "file").iter_rows():
        whole = Spend(cost or 0, unpriced_episodes=int(cost is None))
        if bill := bills.get(episode_id):
            whole = _spend(bill["billed"], bill["unknown_requests"], bill["unknown_at_most"])
        elif wrote_no_bills(version) and (path := Folder(Path(file).parent.parent).journal(episode_id)).exists():
            whole = _in_journal(path, results) or whole
        played = whole.played if cost is None else cost
        spends[episode_id] = replace(whole, played=played, not_played=_beyond(whole.played, played))
    unfinished = {*with_model.missing["episode_id"], *further}
    finished = set(with_model.episodes["episode_id"])
    for folder in results.folders:
        packed = read_record(folder.pack_record)["spend"] if folder.pack_record.exists() else {}
        # An episode that was unfinished when it was packed may have been played here since.
        known = {key: Spend(**fields) for key, fields in packed.items() if key in finished or key in unfinished}
        spends |= {key: spend for key, spend in known.items() if spend.played >= spends.get(key, Spend()).played}
        for path in _journals(folder, unfinished):
            if own := _in_journal(path, results):
                spends[path.stem] = replace(own, played=0, unfinished=own.played)
        for path in _journals(folder.of_diagnoses, finished):
            if own := _in_journal(path, results):
                spends[path.stem] = spends.get(path.stem, Spend()) + replace(own, played=0, diagnoses=own.played)
    return spends


def _journals(folder: Folder, ids: Collection[str]) -> list[Path]:
    return sorted(path for episode_id, path in folder.journals().items() if episode_id in ids)


def _in_journal(path: Path, results: Results) -> Spend | None:
    try:
        record = Journal(path).record
    except UsageError as error:
        results.damage.append(f"{error} What it records is missing from the spend.")
        return None
    return _spend(record.billed, len(record.unknown), None if record.unpriced else sum(record.unknown))


def _spend(billed: float, unknown_requests: int, at_most: float | None) -> Spend:
    if at_most is None:
        return Spend(billed, unpriced_episodes=1)
    return Spend(billed, unknown_requests=unknown_requests, unknown_at_most=at_most)


def _beyond(whole: float, part: float) -> float:
    """The two were summed apart, so they can differ by rounding alone."""
    return whole - part if whole > part * (1 + 1e-9) else 0.0
