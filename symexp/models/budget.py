"""The layer that journals each request before it leaves and, under a cap, reserves the most that it can cost."""

import math
import time
from dataclasses import dataclass, replace

from symexp.core.chat import Reply, Request
from symexp.io.terminal import dollars
from symexp.models.backend import OutputLimits
from symexp.models.failures import ABOUT_THE_LIMIT, CallFailed, Kind
from symexp.models.ledger import Ledger, Need
from symexp.models.pool import ModelPool, Supervisor
from symexp.models.pricing import CHARACTERS_PER_TOKEN, Price
from symexp.store.journal import Journal, reply_in

_TOKENS_ROUND_A_PROMPT = 1000  # a chat template, and the provider's own instructions on tools
_TOKENS_ROUND_A_MESSAGE = 16
_HEADROOM = 4  # a lowered limit is this many times the longest reply so far
_LOWEST_USUAL_LIMIT = 2048
_LOWEST_LIMIT = 64
_FIRST_NAP, _LONGEST_NAP = 0.01, 0.25
_AT_THE_LIMIT = 0.95  # a shorter reply was stopped by something else


def most_input_tokens(request: Request) -> int:
    """Returns a bound on a prompt's tokens. No tokenizer makes more than one token of a byte."""
    tokens = _TOKENS_ROUND_A_PROMPT + sum(len(str(tool.as_function).encode()) for tool in request.tools)
    for message in request.messages:
        tokens += _TOKENS_ROUND_A_MESSAGE + len(message["content"].encode())
        if len(message) > 2:
            tokens += len(str([value for name, value in message.items() if name not in ("content", "thinking")]))
            tokens += message["thinking"]["tokens"] if "thinking" in message else 0
    return tokens + _written_so_far(request)


def _written_so_far(request: Request) -> int:
    """Returns the tokens of a paused reply. They are input to the next request, and count towards its limit."""
    return (request.continues and request.continues.output_tokens) or 0


def _was_cut_at(limit: int, reply: Reply) -> bool:
    """Goes by the count too, since some servers call a reply that ends in half a tool call "tool_calls"."""
    if reply.output_tokens is None:
        return reply.finish_reason == "length"
    is_at_limit = reply.output_tokens == limit and not reply.continuation
    return is_at_limit or (reply.finish_reason == "length" and reply.output_tokens >= _AT_THE_LIMIT * limit)


def _is_the_servers_most(refusal: CallFailed) -> bool:
    """Whether a limit was refused as such, and not for lack of context, credit or tokens a minute."""
    return refusal.kind is not Kind.OVERFLOW and "HTTP 400" in str(refusal)


@dataclass
class _LimitSearch:
    """What one call has learnt about the output limits that symexp chose for it."""

    too_low: int = 0
    """It cut the reply off."""
    cut_off: Reply | None = None
    too_high: float = math.inf
    """The server refused it."""
    refusal: CallFailed | None = None

    @property
    def is_over(self) -> bool:
        return self.too_high - self.too_low <= max(_LOWEST_LIMIT, self.too_low / 8)


class BudgetedModel:
    """One episode's requests. Each is journalled before it leaves, so that one which is lost still counts.

    Under a cap, each is sent an output limit that its reservation covers. A reply that a lowered limit cuts off is
    paid for and asked for again, and never played.
    """

    def __init__(
        self,
        pool: ModelPool,
        journal: Journal,
        supervisor: Supervisor,
        ledger: Ledger | None,
        episode_id: str,
        most_calls: int,
    ) -> None:
        self._pool, self._journal, self._supervisor = pool, journal, supervisor
        self._price = pool.price if pool.is_paid else None
        self._ledger = ledger if self._price else None
        self._episode_id, self._most_calls = episode_id, most_calls
        self._last_prompt: int | None = None
        self._uncounted = 0
        """Tokens of thinking in the history that its messages do not declare, as those of 0.2.0 do not."""
        for reply in (reply_in(entry) for entry in journal.record.answers if "reply" in entry):
            self._learn_from(reply)
            self._uncounted += (reply.output_tokens or 0) if reply.legacy_version and reply.state else 0
        pool.stats.longest_reply = max(pool.stats.longest_reply, journal.record.longest_unplayed)

    def complete(self, request: Request) -> Reply:
        if limit := request.sampling.get("max_tokens"):
            request = replace(request, max_tokens=limit)
        if self._price is None:
            return self._send(request, None)
        prompt = most_input_tokens(request) + self._uncounted
        if self._ledger is None:
            return self._send(request, self._cost(self._price, prompt, self._limits_of(request).most))
        search = _LimitSearch()
        while (reply := self._try_a_limit(request, prompt, search, self._price, self._ledger)) is None:
            pass
        return reply

    def settle(self, *, is_over: bool = False) -> None:
        """Tells the ledger what the journal now holds."""
        if self._ledger and self._price:
            if is_over and self._journal.record.answers:
                self._pool.stats.shares_used.append(len(self._journal.record.answers) / self._most_calls)
            self._ledger.settle(self._episode_id, self._journal.record.most_spent(self._price.of), is_over=is_over)

    def _try_a_limit(
        self, request: Request, prompt: int, search: _LimitSearch, price: Price, ledger: Ledger
    ) -> Reply | None:
        """Returns None if the limit proved too low or too high, and another is worth trying."""
        limits, written = self._limits_of(request), _written_so_far(request)
        limit, reserved = self._reserve(request, prompt, search, price, ledger)
        try:
            reply = self._send(replace(request, max_tokens=written + limit), reserved)
        except CallFailed as failure:
            is_refused = failure.kind in (Kind.OVERFLOW, Kind.FATAL, Kind.REJECTED) and not failure.broken
            if limits.is_chosen or not (is_refused and ABOUT_THE_LIMIT.search(str(failure))):
                raise
            search.too_high, search.refusal = limit, failure
            if not search.is_over:
                return None
            if search.cut_off and _is_the_servers_most(failure):
                return replace(search.cut_off, cost=0.0)  # it is journalled, with its cost, as a broken reply
            raise
        if search.refusal:
            self._pool.stats.accepted_limit = limit
        if not _was_cut_at(limit, reply) or written + limit >= limits.most:
            return reply
        search.too_low, search.cut_off = limit, replace(reply, finish_reason="length")
        if search.is_over and search.refusal and _is_the_servers_most(search.refusal):
            return search.cut_off
        self._account_for(reply)
        if search.is_over and search.refusal:
            raise search.refusal
        message = (
            f"a reply was cut off at {limit:,} tokens, a limit that was lowered to fit max_cost, and is not played"
        )
        self._supervisor.retrying(Kind.ADJUSTED, message)
        return None

    def _reserve(
        self, request: Request, prompt: int, search: _LimitSearch, price: Price, ledger: Ledger
    ) -> tuple[int, float]:
        """Waits for its turn. Returns the output tokens that the call may take, and the dollars set aside for it."""
        spent, nap = self._journal.record.most_spent(price.of), _FIRST_NAP
        while True:
            self._supervisor.check()
            least, usual, most = self._limits(request, search)
            costs = [self._cost(price, prompt, limit) for limit in (least, usual, most)]
            need = Need(
                costs[0], costs[1], costs[2], self._outlook(request, price, costs[2]), not self._pool.stats.calls
            )
            if (amount := ledger.reserve(self._episode_id, spent, need)) is not None:
                break
            time.sleep(nap)
            nap = min(1.5 * nap, _LONGEST_NAP)
        if amount >= need.most:
            return most, need.most
        limit = least + int((amount - need.least) / price.dearest(prompt)[1])
        return limit, self._cost(price, prompt, limit)

    def _limits_of(self, request: Request) -> OutputLimits:
        limits, chosen = self._pool.connection.limits, request.sampling.get("max_tokens")
        return limits._replace(most=chosen, is_known=True, is_chosen=True) if chosen else limits

    def _limits(self, request: Request, search: _LimitSearch) -> tuple[int, int, int]:
        """Returns the output limits for the three amounts of a `Need`."""
        limits, stats = self._limits_of(request), self._pool.stats
        longest = max(stats.longest_reply, search.too_low)
        usual = max(_HEADROOM * longest, _LOWEST_USUAL_LIMIT)
        most = limits.most - _written_so_far(request)
        if search.refusal:
            most = min(most, int(search.too_low + search.too_high) // 2)
        elif not limits.is_known:
            most = min(most, max(stats.accepted_limit, _HEADROOM * longest))
        least = max(_LOWEST_LIMIT, limits.least, longest + longest // 4)
        return min(least, most), min(max(least, usual), most), most

    def _cost(self, price: Price, prompt: int, limit: int) -> float:
        """Returns the most that a request can cost."""
        input_rate, output_rate = price.dearest(prompt)
        return prompt * input_rate + (limit + self._pool.connection.limits.unlimited_thinking) * output_rate

    def _outlook(self, request: Request, price: Price, dearest_call: float) -> float:
        calls = max(1, self._pool.stats.share_of_calls * (self._most_calls - len(self._journal.record.answers)))
        if not self._pool.stats.calls:
            return calls * dearest_call
        return self._pool.stats.cost_of(calls, self._last_prompt or request.characters // CHARACTERS_PER_TOKEN, price)

    def _send(self, request: Request, most_cost: float | None) -> Reply:
        """Makes one request. The caller must journal the reply that it gets, and then call `settle`."""
        pool, journal = self._pool, self._journal
        with pool.limiter.slot(self._supervisor.check) as ticket:
            self._supervisor.check()
            if most_cost is not None:
                journal.append("sent", estimate=most_cost)
            if self._ledger:
                journal.sync()
            try:
                reply = pool.connection.complete(request)
            except CallFailed as failure:
                self._ease_off(failure, ticket)
                self._account_for_failure(failure, most_cost)
                raise
        pool.limiter.speed_up()
        self._check_bill(reply, most_cost)
        return reply

    def _ease_off(self, failure: CallFailed, ticket: int) -> None:
        limiter, spec = self._pool.limiter, self._pool.spec
        if failure.kind is Kind.RATE_LIMITED and not failure.asks_for_too_long(spec.max_outage):
            limiter.close_for(failure.retry_after or (spec.retry_wait if limiter.limit == 1 else 0))
        if failure.kind in (Kind.RATE_LIMITED, Kind.TIMED_OUT):
            limiter.slow_down(ticket)

    def _account_for_failure(self, failure: CallFailed, most_cost: float | None) -> None:
        if failure.broken:
            self._check_bill(failure.broken, most_cost)
            self._account_for(failure.broken)
            return
        if failure.may_be_billed and self._pool.is_paid:
            self._supervisor.billed(None)
        elif most_cost is not None:
            self._journal.append("refused")
        self.settle()

    def _account_for(self, unplayed: Reply) -> None:
        self._journal.append("broken", unplayed)
        self._supervisor.billed(unplayed.cost)
        self.settle()

    def _check_bill(self, reply: Reply, most_cost: float | None) -> None:
        self._learn_from(reply)
        if self._ledger and reply.cost and most_cost is not None and reply.cost > most_cost * (1 + 1e-9):
            self._supervisor.stop_model(
                f"one call cost {dollars(reply.cost)}, where its prompt and output limit allow {dollars(most_cost)}, "
                "so max_cost cannot be kept. Either the server ignores the limit, or its prices are higher than symexp "
                "knows. Set model.input_price and model.output_price, or run without a cap."
            )

    def _learn_from(self, reply: Reply) -> None:
        if self._ledger is None or self._price is None:
            return
        sent = reply.input_tokens or self._last_prompt or _TOKENS_ROUND_A_PROMPT
        written = reply.output_tokens
        if written is None:
            written = (len(reply.text or "") + len(reply.reasoning or "")) // CHARACTERS_PER_TOKEN
        cost = self._price.of(sent, written) if reply.cost is None else reply.cost
        self._pool.stats.add(replace(reply, input_tokens=sent, output_tokens=written, cost=cost), self._last_prompt)
        self._last_prompt = sent
