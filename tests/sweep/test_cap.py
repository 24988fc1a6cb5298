"""`max_cost` is a bound on the provider's bill, and buys finished episodes."""

import random
import threading
from pathlib import Path

import pytest

from symexp.models.failures import Stopped
from symexp.models.ledger import Ledger, Need
from tests.support.commands import ALL_CASES, HEADLINE, finish
from tests.support.models import PRICES
from tests.support.server import RESET, Http, Say, error, good_player
from tests.support.tables import OUT, has_rows, only_episode, table
from tests.support.thinkers import ONE_OF_EACH, serve, slipping

pytestmark = pytest.mark.slow


def started(out=OUT):
    return len(list(Path(out, "journal").iterdir()))


@pytest.mark.parametrize("config", ["gpt-6.3-astra", "claude-fable-5.2"])
def test_long_replies_at_a_high_price_stay_under_the_cap_and_finish_episodes(cli, provider, monkeypatch, config):
    vendor = serve(provider, monkeypatch, thinking=lambda _: 20_000)
    cli.run(*HEADLINE, f"model={config}", "max_cost=5", expect=1)
    assert 2 < vendor.bill <= 5  # what is left would not cover one more call in full
    assert started() == 1
    result = cli.run(*HEADLINE, f"model={config}", "max_cost=46", expect=1)
    assert 30 < vendor.bill <= 46
    assert table("episodes").height >= max(1, started() - 2)
    assert table("episodes").select("invalid_actions", "truncated_replies").sum().row(0) == (0, 0)
    assert "Stopped at max_cost=46" in result.err


@pytest.mark.parametrize("share", [0.1, 0.4] if ALL_CASES else [0.1])
def test_most_of_a_cap_that_is_too_small_goes_into_finished_episodes(cli, provider, monkeypatch, share):
    vendor = serve(provider, monkeypatch, slipping)
    cli.run(*HEADLINE[:-1], "seed=0", "model=gpt-6.2-sol", "max_cost=2000", "out=third")
    (analysis,) = cli.json("analyze", "third")
    assert vendor.refusals == []
    assert analysis["complete"]
    assert analysis["spend"]["billed"] == pytest.approx(vendor.bill)
    cap = share * 3 * vendor.bill
    vendor = serve(provider, monkeypatch, slipping)
    cli.run(*HEADLINE, "model=gpt-6.2-sol", f"max_cost={cap}", expect=1)
    assert vendor.bill <= cap
    assert table("episodes")["cost"].sum() >= 0.75 * cap
    assert started() <= table("episodes").height + 4


def test_a_reply_that_a_lowered_limit_cuts_off_is_paid_for_and_never_played(cli, provider, monkeypatch):
    vendor = serve(provider, monkeypatch, thinking=lambda turn: 30_000 if len(turn.messages) == 6 else 50)
    result = cli.run("model=gpt-6.2-sol", "max_cost=1.5")
    episode, spend = only_episode(), cli.json("analyze")[0]["spend"]
    cut_off = [request for request in vendor.requests if request.output_tokens == request.limit]
    assert "lowered to fit max_cost" in result.err
    assert (episode["status"], episode["invalid_actions"], episode["truncated_replies"]) == ("solved", 0, 0)
    assert episode["calls"] == episode["steps"] == len(vendor.requests) - len(cut_off)
    assert spend["not_played"] == pytest.approx(sum(request.cost for request in cut_off))
    assert spend["not_played"] > 0
    assert spend["billed"] == pytest.approx(vendor.bill)
    for shown in (cli("status").out, cli("analyze").out, Path(OUT, "report/report.html").read_text()):
        assert f"${vendor.bill:.2f}" in shown
        assert "for replies that were not played" in shown


def test_a_thinking_budget_is_never_squeezed_to_fit(cli, provider, monkeypatch):
    vendor = serve(provider, monkeypatch)
    cli.run("model=claude-haiku-4.5", "model.params.reasoning_effort=high", "max_cost=0.06", expect=1)
    assert vendor.refusals == []
    assert {call.body["thinking"]["budget_tokens"] for call in provider.calls} == {4096}


def test_the_limit_that_a_cap_needs_is_fitted_to_a_server_with_a_small_context(cli, provider):
    def answer(call):
        if len(str(call.messages)) // 3 + call.body["max_tokens"] > 4096:
            return error(
                400, "This model's maximum context length is 4096 tokens. You requested too many output tokens."
            )
        return good_player(call)

    provider.answer = answer
    cli.run("max_cost=100", *provider.model(*PRICES))
    assert only_episode()["status"] == "solved"
    assert provider.repeats() <= 6


@pytest.mark.parametrize("refuses", [True, False], ids=["refuses", "clamps"])
def test_a_servers_own_limit_ends_an_episode_as_it_does_without_a_cap(cli, provider, refuses):
    def answer(call):
        if refuses and call.body["max_tokens"] > 8192:
            return error(400, "max_tokens is too large: this model supports at most 8192.")
        return Say(None, "length", usage=(500, min(8192, call.body["max_tokens"])))

    provider.answer = answer
    cli.run("max_cost=100", *provider.model(*PRICES))
    assert only_episode()["status"] == "output_exhausted"
    assert cli.json("analyze")[0]["spend"]["billed"] == pytest.approx(
        sum(10 * sent + 30 * said for sent, said in provider.billed) / 1e6
    )


def test_a_rerun_buys_no_reply_that_would_be_cut_off_again(cli, provider, monkeypatch):
    vendor = serve(provider, monkeypatch, thinking=lambda _: 20_000)
    cli.run("model=gpt-6.3-astra", "max_cost=1", expect=1)
    bill = vendor.bill
    cli.run("model=gpt-6.3-astra", "max_cost=1", expect=1)
    assert vendor.bill == bill


@pytest.mark.parametrize("param", ["max_output_tokens=30000", "extra_body.max_tokens=30000", "extra_body.n=4"])
def test_a_limit_that_would_take_the_place_of_the_caps_is_refused(cli, provider, monkeypatch, param):
    serve(provider, monkeypatch)
    assert "use model.max_tokens" in cli.refused("run", "model=gpt-6-luna", f"model.params.{param}", "max_cost=1")


def test_a_stream_that_ends_in_a_rate_limit_may_have_been_billed(cli, provider, monkeypatch):
    serve(provider, monkeypatch)
    events = 'data: {"usageMetadata": {"thoughtsTokenCount": 2000}}\n\ndata: {"error": {"code": 429}}\n\n'
    provider.answer = lambda _: Http(200, events, {"content-type": "text/event-stream"})
    assert (
        "Stopped at max_cost"
        in cli.run("model=gemini-4-carbon", "max_cost=0.1", "model.retry_wait=0.001", expect=1).err
    )
    assert len(provider.calls) <= 2


def test_a_server_that_ignores_the_limit_is_stopped_at_once_and_its_reply_is_kept(cli, provider):
    provider.answer = lambda call: Say(good_player(call).text, usage=(500, 9000))
    result = cli.run("-m", "seed=range(8)", "max_cost=0.5", *provider.model(*PRICES), expect=1)
    assert "max_cost cannot be kept" in result.err
    assert len(provider.calls) == 1
    assert Path(next(Path(OUT, "journal").iterdir())).read_text().count('"event": "reply"') == 1


@pytest.mark.parametrize("command", [("diagnose", "--steps", 3), ("fork", "--at", 2)], ids=str)
def test_diagnoses_and_forks_keep_the_runs_own_prices(cli, provider, command):
    cli.run("env.alpha=0.5", *provider.model(*PRICES, name="openai/gpt-4.1"))
    assert cli(*command, "max_cost=5").code == 0
    folders = [OUT, *Path().glob("multirun/*-forks")]
    billed = sum(cli.json("analyze", out)[0]["spend"]["billed"] for out in folders)
    assert billed == pytest.approx(sum(10 * sent + 30 * said for sent, said in provider.billed) / 1e6)


def test_unfinished_episodes_and_lost_requests_are_in_the_spend(cli, provider, monkeypatch):
    vendor = serve(provider, monkeypatch)
    provider.answer = lambda call: RESET if call.number == 3 else vendor(call)
    cli.run("-m", "seed=range(3)", "model=gpt-6.2-sol", "max_cost=0.2", "model.retry_wait=0.001", expect=1)
    spend = cli.json("analyze")[0]["spend"]
    assert spend["billed"] == pytest.approx(vendor.bill)
    assert spend["unfinished"] == pytest.approx(vendor.bill - table("episodes")["cost"].sum())
    assert spend["unfinished"] > 0
    assert "for 1 request of unknown cost" in cli("status").out


class Killer:
    """Bills each request, and now and then kills the command before the reply is out, or drops the connection."""

    def __init__(self, vendor, seed):
        self._vendor, self._random, self._lock = vendor, random.Random(seed), threading.Lock()
        self.process, self.calls_to_live = None, 0
        vendor.thinking = self._thinking

    def _thinking(self, _):
        with self._lock:
            return min(60_000, int(self._random.lognormvariate(6, 1.6)))

    def __call__(self, call):
        response = self._vendor(call)
        with self._lock:
            self.calls_to_live -= 1
            if self.calls_to_live == 0:
                self.process.kill()
            return RESET if self._random.random() < 0.02 else response


@pytest.mark.parametrize(
    ("command", "seed"),
    [
        (command, seed)
        for command in ("run", "diagnose", "fork")
        for seed in range(3)
        if ALL_CASES or (command, seed) in (("run", 0), ("diagnose", 2), ("fork", 1))
    ],
)
def test_with_random_replies_kills_and_resumes_the_bill_never_passes_the_cap(cli, provider, monkeypatch, command, seed):
    chance = random.Random(f"{command}/{seed}")
    sweep = [
        "-m",
        "env=glob(low*)",
        "agent=llm,llm_memory",
        "seed=0,1",
        f"model={ONE_OF_EACH[seed].replace('6-luna', '6.2-sol')}",
    ]
    if command != "run":
        serve(provider, monkeypatch, slipping)
        cli.run(*sweep, "env.alpha=1")
    arguments = {"run": sweep, "diagnose": ["--steps", "60"], "fork": ["--at", "2", "prompt=reasoning"]}[command]
    vendor = serve(provider, monkeypatch, slipping, hop_tokens=4000)
    provider.answer = killer = Killer(vendor, seed)
    cap, codes = 0.0, []
    for calls_to_live in (chance.randint(2, 20), chance.randint(5, 40), chance.randint(5, 40), -1):
        cap += chance.uniform(0.8, 1.5) if calls_to_live > 0 else 0
        killer.calls_to_live = calls_to_live
        killer.process = cli.spawn("-m", "symexp", command, *arguments, f"max_cost={cap}", "model.retry_wait=0.001")
        result = finish(killer.process)
        codes.append(result.code)
        assert vendor.bill <= cap
    assert vendor.refusals == []
    assert -9 in codes
    assert "Stopped at max_cost" in result.err
    # Real work was done. Its share of the cap depends on how much was reserved at the moment of each kill.
    assert vendor.bill > 0.25 * cap or len(vendor.requests) > 20


def need(least=1, usual=2, most=4, outlook=3):
    return Need(least, usual, most, outlook)


@pytest.fixture
def ledgers(tmp_path, monkeypatch):
    """Those of two processes."""
    monkeypatch.setattr("symexp.models.ledger._GATHERING_SECONDS", 0)
    one, other = (Ledger(tmp_path / "ledger", 10, lambda episode_id: episode_id != "dead") for _ in range(2))
    one.start({"old": 3, "dead": 0, "a": 0, "b": 0, "c": 0})
    return one, other


def test_an_episode_waits_until_the_money_left_would_also_finish_those_ahead(ledgers):
    one, other = ledgers
    assert one.reserve("a", 0, need()) == 2
    assert other.reserve("b", 0, need()) == 2
    assert other.reserve("c", 0, need()) is None
    one.settle("a", 1, is_over=True)
    assert other.reserve("c", 0, need()) == 2
    assert one.total() == 3 + 1 + 2 + 2


def test_the_last_money_goes_to_the_first_in_line_once_nothing_is_in_flight(ledgers):
    one, other = ledgers
    one.settle("a", 0.5)
    assert other.reserve("b", 0, need(usual=6, most=6, outlook=1)) == 6
    assert one.reserve("a", 0.5, need()) is None
    other.settle("b", 5, is_over=True)
    assert one.reserve("a", 0.5, need()) == 1.5
    one.settle("a", 1.5)
    with pytest.raises(Stopped):
        one.reserve("a", 1.5, need())
    assert other.is_used_up


def test_a_dead_workers_episode_gives_up_its_place_and_its_request_counts(ledgers):
    one, other = ledgers
    assert one.reserve("dead", 0, need(outlook=7)) == 2
    other._next_roll_call = 0
    assert other.reserve("a", 0, need(outlook=4)) is None
    assert other.reserve("a", 0, need(outlook=4)) == 2
    assert other.total() == 3 + 2 + 2


def test_a_cap_that_covers_no_call_makes_none(cli, provider):
    assert "Stopped at max_cost" in cli.run("max_cost=0.01", *provider.model(*PRICES), expect=1).err
    assert (provider.calls, has_rows("episodes")) == ([], False)
