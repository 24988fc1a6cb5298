"""A provider's failure is never a move."""

import threading
import time
from collections import Counter
from email.utils import formatdate
from itertools import count

import pytest

from symexp.models.pool import RateLimiter
from symexp.models.retrying import RetryingModel
from tests.support.commands import wait_until
from tests.support.server import HANG, Http, Say, error, good_player
from tests.support.tables import has_rows, only_episode, table
from tests.support.worlds import cell

GEMINI_MINUTE_LIMIT = error(429, "You exceeded your current quota.", details=[{"retryDelay": "0.01s"}])


@pytest.fixture(autouse=True, params=["plain", pytest.param("litellm", marks=pytest.mark.slow)])
def _either_client(request, monkeypatch):
    if request.param == "litellm":
        monkeypatch.setattr("symexp.models.served.direct.can_call_directly", lambda _: False)


@pytest.fixture
def waits(monkeypatch):
    """The waits between tries, which are noted and not waited."""
    noted = []
    monkeypatch.setattr(RetryingModel, "_sleep", lambda _, seconds: noted.append(float(seconds)))
    return noted


@pytest.mark.parametrize(
    "fault",
    [
        HANG,
        Http(408),
        Http(503),
        Say("left", "error"),
        Say("left", "abort"),
        GEMINI_MINUTE_LIMIT,
    ],
    ids=repr,
)
@pytest.mark.slow
def test_a_passing_fault_is_retried_visibly(cli, provider, fault):
    provider.answer = lambda call: fault if call.number == 3 else good_player(call)
    result = cli.run(*provider.model(f"model.timeout={3 if fault == HANG else 300}"))
    assert (only_episode()["union_error"], provider.repeats()) == (0, 1)
    assert "retrying" in result.err
    assert "1 retries" in result.err


def test_waits_grow_with_jitter_and_honour_retry_after(cli, provider, waits):
    later = formatdate(time.time() + 600, usegmt=True)
    faults = [
        *[Http(500)] * 8,
        error(503, "busy", {"Retry-After": 200}),
        error(503, "busy", {"Retry-After": later}),
    ]
    provider.answer = lambda call: faults[call.number - 1] if call.number <= len(faults) else good_player(call)
    cli.run(*provider.model("model.retry_wait=1"))
    shares = [wait / most for wait, most in zip(waits, [1, 2, 4, 8, 16, 32, 60, 60], strict=False)]
    assert all(0.5 <= share <= 1 for share in shares)
    assert len(set(shares)) == 8
    assert 200 <= waits[8] <= 201
    assert 400 < waits[9] <= 601


@pytest.mark.slow
def test_when_retries_run_out_the_episode_is_left_out_counted_and_continued(cli, provider):
    sweep = ["-m", "agent=llm,llm_memory", *provider.model("model.retries=2")]
    provider.answer = lambda call: Http(500) if call.step == 3 and "Memory:" in str(call.body) else good_player(call)
    result = cli.run(*sweep, expect=1)
    assert (table("episodes")["agent"].to_list(), provider.repeats()) == (["llm"], 2)
    assert table("attempts")["status"].to_list() == ["provider_error"]
    assert "1 provider_error" in result.out
    assert "Run the same command again" in result.err
    report = cli("analyze")
    assert "0 of 1 planned episodes are done; 1 failed" in report.out
    assert "only 1 of 2 planned episodes" in report.err

    provider.answer, before = good_player, len(provider.calls)
    cli.run(*sweep)
    assert provider.calls[before].step == 3
    assert table("episodes")["invalid_actions"].to_list() == [0, 0]
    assert "planned" not in cli("analyze").out


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        (Http(401), "model.api_key_env"),
        (Http(402), "quota or credit"),
        (Http(403), "may use this model"),
        (Http(404), "model.name and model.api_base"),
        (error(429, "You exceeded your current quota.", code="insufficient_quota"), "quota or credit"),
        (error(400, "Your credit balance is too low to access the API."), "quota or credit"),
        (error(400, "Unsupported parameter: 'temperature'.", code="unsupported_parameter"), "model.temperature"),
        (error(429, "Come back tomorrow.", {"Retry-After": 86400}), "a wait of 86400 s"),
    ],
)
def test_what_no_retry_can_mend_stops_that_model_and_no_other(cli, provider, fault, named):
    provider.answer = lambda call: fault if call.body["model"] == "broken" else good_player(call)
    models = provider.model("model.temperature=0.5", name="broken,sound")  # only a task's default may be dropped
    result = cli.run("-m", "seed=0,1", "concurrency=1", *models, expect=1)
    assert Counter(call.body["model"] for call in provider.calls)["broken"] == 1
    assert table("episodes")["model"].to_list() == ["sound", "sound"]
    assert named in next(line for line in result.err.splitlines() if line.startswith("Stopped broken"))


def test_a_request_that_is_refused_by_itself_fails_only_its_episode(cli, provider):
    provider.answer = lambda call: error(400, "This prompt was flagged.") if call.number == 2 else good_player(call)
    cli.run("-m", "seed=0,1,2", "concurrency=1", *provider.model(), expect=1)
    assert (table("episodes").height, table("attempts").height, provider.repeats()) == (2, 1, 0)


@pytest.mark.parametrize("refusal", [error(400, "This prompt was flagged."), Say("left", "content_filter")], ids=repr)
def test_prompts_that_are_always_refused_do_not_hold_up_the_other_episodes(cli, provider, refusal):
    goals = [cell().world(seed).world.goal.name for seed in range(3)]

    def answer(call):
        flagged = call.step == 2 and any(goal in call.messages[-1]["content"] for goal in goals)
        return refusal if flagged else good_player(call)

    provider.answer = answer
    cli.run("-m", "seed=range(3)", *provider.model(), expect=1)
    cli.run("-m", "seed=range(5)", "concurrency=1", *provider.model(), expect=1)
    assert (sorted(table("episodes")["seed"]), provider.repeats()) == ([3, 4], 3)


def test_episodes_that_keep_failing_go_last(cli, provider):
    provider.answer = lambda call: Http(500) if call.step == 2 else good_player(call)
    for _ in range(2):
        cli.run(*provider.model("model.retries=0"), expect=1)
    provider.answer, before = good_player, len(provider.calls)
    cli.run("-m", "seed=0,1", "concurrency=1", *provider.model())
    assert provider.calls[before].step == 1


def test_a_model_that_makes_us_wait_does_not_hold_up_another(cli, provider):
    goals, all_started = set(), threading.Event()

    def answer(call):
        if call.body["model"] == "slow":
            return good_player(call) if all_started.wait(timeout=60) else Http(401)
        goals.add(call.messages[1]["content"])
        if len(goals) == 5:
            all_started.set()
        return good_player(call)

    provider.answer = answer
    cli.run("-m", "seed=range(5)", "env.alpha=0.5", "concurrency=2", *provider.model(name="slow,quick"))


def test_a_token_limit_that_leaves_no_room_is_not_stored_as_the_models_failure(cli, provider):
    provider.answer = lambda _: error(400, "max_tokens is too large. This model's maximum context length is 8192.")
    assert "Lower model.max_tokens" in cli.run(*provider.model("model.max_tokens=8192"), expect=1).err
    assert not has_rows("episodes")


def test_a_model_that_keeps_failing_is_stopped_before_its_whole_queue_fails(cli, provider):
    provider.answer = lambda _: Http(500)
    cli.run("-m", "seed=range(20)", "concurrency=1", *provider.model("model.retries=1"), expect=1)
    assert (len(provider.calls), has_rows("episodes")) == (6, False)


def test_an_address_that_never_answered_is_given_up_quickly(cli, provider, waits):
    provider.stop()
    result = cli.run("-m", "seed=range(20)", "concurrency=1", *provider.model("model.retry_wait=1"), expect=1)
    assert sum(waits) <= 5
    assert "Check model.api_base" in result.err
    assert table("attempts").height == 1


@pytest.mark.parametrize("returns", [True, False])
def test_an_outage_pauses_the_model_and_uses_no_retries(cli, provider, monkeypatch, returns):
    probes = count(1)

    def answer(call):
        if call.number == 3:
            provider.stop()
        return good_player(call)

    provider.answer = answer
    monkeypatch.setattr(RetryingModel, "_sleep", lambda *_: next(probes) == 30 and returns and provider.start())
    result = cli.run(
        *provider.model("model.retries=1", "model.retry_wait=1", "model.max_outage=200"), expect=not returns
    )
    assert result.err.count("paused until it is back") == 1
    assert has_rows("episodes") == returns
    assert ("Run the same command again" in result.err) != returns


@pytest.mark.slow
def test_concurrency_falls_under_rate_limits(cli, provider):
    refused = []

    def answer(call):
        if provider.in_flight > 3:
            refused.append(call)
            return Http(429)
        wait_until(lambda: refused)
        time.sleep(0.05)
        return good_player(call)

    provider.answer = answer
    cli.run("-m", "seed=range(16)", "env.alpha=1", *provider.model("model.retries=100"))
    # Without a limit, each of 13 waiting episodes would be refused again and again for every reply.
    assert 0 < len(refused) < len(provider.billed) / 2


@pytest.mark.slow
def test_retry_after_on_a_rate_limit_holds_back_the_models_other_episodes_too(cli, provider):
    arrivals = []

    def answer(call):
        arrivals.append(time.monotonic())
        if call.number == 1:
            wait_until(lambda: len(arrivals) == 2)
            arrivals[0] = time.monotonic()
            return error(429, "slow down", {"Retry-After": 3})
        time.sleep(1 if call.number == 2 else 0)
        return good_player(call)

    provider.answer = answer
    cli.run("-m", "seed=0,1", "env.alpha=0.5", *provider.model())
    assert arrivals[2] - arrivals[0] >= 3


@pytest.mark.slow
def test_an_episode_that_queues_behind_others_under_a_rate_limit_does_not_run_out_of_retries(
    cli, provider, monkeypatch
):
    goal, refusals = cell().world(0).world.goal.name, count(1)

    def answer(call):
        if goal in call.messages[1]["content"]:
            return Http(429) if next(refusals) <= 4 else good_player(call)
        time.sleep(0.02)
        return Say("up")

    def until_the_other_episode_has_had_a_reply(*_):
        billed = len(provider.billed)
        wait_until(lambda: len(provider.billed) > billed + 1)

    provider.answer = answer
    monkeypatch.setattr(RetryingModel, "_sleep", until_the_other_episode_has_had_a_reply)
    monkeypatch.setattr(RateLimiter, "slow_down", lambda *_: None)
    cli.run("-m", "seed=0,1", "env.alpha=10", *provider.model("model.retries=1"))
    assert not has_rows("attempts")


def test_the_gate_cuts_once_for_a_burst_and_recovers():
    gate, inside, leave = RateLimiter(10), threading.Barrier(11), threading.Event()

    def refused_call():
        with gate.slot(lambda: None) as ticket:
            inside.wait()
            gate.slow_down(ticket)
            leave.wait()

    threads = [threading.Thread(target=refused_call) for _ in range(10)]
    for thread in threads:
        thread.start()
    inside.wait()
    while gate.limit == 10:
        time.sleep(0.001)
    leave.set()
    for thread in threads:
        thread.join()
    assert gate.limit == 7
    for _ in range(30):
        gate.speed_up()
    assert gate.limit == 10
