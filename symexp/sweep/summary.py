"""What a plan has cost so far, and what a sweep says when it ends."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from symexp.core.protocols import FAILED_TRIES_BIAS
from symexp.io.terminal import dollars
from symexp.models.backends import backend_of
from symexp.models.pricing import FREE
from symexp.store.folder import Folder, next_command, read_file
from symexp.store.journal import Journal
from symexp.sweep.plan import Plan
from symexp.sweep.progress import RunStats, clock


def past_spend(plan: Plan, folder: Folder) -> dict[str, float]:
    """Returns the dollars that a cap must count for each episode with a model, in the plan's order.

    A journal has every request. Where one has been deleted, the tables serve.
    """
    columns = ["episode_id", "cost", "input_tokens", "output_tokens"]
    rows = {row["episode_id"]: row for file in folder.files("episodes") for row in read_file(file, columns).to_pylist()}
    bills = {row["episode_id"]: row for file in folder.files("bills") for row in read_file(file).to_pylist()}
    prices = {setup: backend_of(setup.chat.model).price() or FREE for setup in plan.setups if setup.chat}
    spent = {}
    for episode in plan.only(prices.__contains__):
        episode_id, price = episode.episode_id, prices[episode.setup]
        amounts = [Journal(folder.journal(episode_id)).record.most_spent(price.of)]
        if row := rows.get(episode_id):
            priced_now = price.of(row["input_tokens"] or 0, row["output_tokens"] or 0)
            amounts.append(priced_now if row["cost"] is None else row["cost"])
        if bill := bills.get(episode_id):
            amounts.append(bill["billed"] + (bill["unknown_at_most"] or 0))
        spent[episode_id] = max(amounts)
    return spent


@dataclass(frozen=True)
class Cap:
    limit: float
    spent: float
    reached: bool
    is_whole: bool
    """False if an agent may have spent what symexp cannot see."""


@dataclass(frozen=True)
class Outcome:
    out: str
    planned: int
    done: int
    """Counted in the tables, earlier runs included."""
    tally: RunStats
    stop_reason: str | None
    cap: Cap | None
    stops: Sequence[str] = ()
    """Where systems stopped climbing a ladder."""

    @property
    def complete(self) -> bool:
        return self.done == self.planned

    def problems(self) -> list[str]:
        lines = [f"Stopped {model}: {reason}" for model, reason in self.tally.stopped_models.items()]
        if self.stop_reason:
            lines.append(self.stop_reason)
        if self.cap and self.cap.reached and not self.complete:
            lines.append(f"Stopped at max_cost={self.cap.limit:g}, which leaves no room for the next call. Raise it.")
        if not self.complete:
            mended = ", once the cause is mended" if self.tally.stopped_models else ""
            lines.append(
                f"Run the same command again to go on{mended}. Every reply so far is kept, and is not paid for twice."
            )
        return lines

    def summary(self) -> list[str]:
        tally = self.tally
        earlier = self.planned - tally.to_do
        lines = [
            f"{self.done:,} of {self.planned:,} episodes are done"
            + (f", {earlier:,} of them earlier." if earlier else ".")
        ]
        if tally.to_do:
            played = _counts(tally.statuses) or "no episode ended"
            lines.append(f"This run: {played}; {tally.calls:,} calls, {tally.spend}, {clock(tally.seconds)}.")
        lines += self.stops
        if self.cap:
            spent, limit = dollars(self.cap.spent), dollars(self.cap.limit)
            if self.cap.is_whole:
                lines.append(
                    f"Spent {spent} of {limit}, with earlier runs, and with unanswered requests at their most."
                )
            else:
                seen = f" The calls that it made itself came to {spent} of {limit}." if self.cap.spent else ""
                lines.append(f"Spent: unknown, since symexp cannot see what your own agent calls by itself.{seen}")
        if tally.failures:
            lines.append(f"Failed tries, left out of every mean: {_counts(tally.failures)}. See {self.out}/attempts.")
        if tally.failures and not self.complete:
            lines.append(FAILED_TRIES_BIAS)
        lines.append(f"Results: {self.out}")
        if self.done:
            lines.append(next_command(self.out))
        return lines


def _counts(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in sorted(counts.items(), key=lambda item: -item[1]))
