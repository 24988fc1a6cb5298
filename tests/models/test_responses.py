"""What real providers and gateways send, through each client. A server's fault is no move, and is still counted."""

import json
import random
import re
import threading
from collections import Counter
from pathlib import Path

import pytest

from symexp.models.served.price_table import table_entry
from tests.support.models import KEY, OPENAI_CLIENTS, PRICES, completion, shipped
from tests.support.reader import play
from tests.support.server import RESET, Flood, Http, Say, SlowStream, Trickle, error, good_player
from tests.support.tables import has_rows, only_episode, table

pytestmark = pytest.mark.slow

DOWN = '{"action": "down"}'
DRAFT = 'Perhaps {"action":"up"}, but no.'
OUTPUT_LIMIT = error(
    400,
    "Could not finish the message because max_tokens or model output limit was reached. Please try again with "
    "higher max_tokens.",
    type="invalid_request_error",
)
GEMINI_USAGE = {"promptTokenCount": 1000, "thoughtsTokenCount": 500, "totalTokenCount": 1500}


@pytest.fixture(
    params=[
        pytest.param(name, id=client, marks=[pytest.mark.slow] if client == "gateway" else [])
        for client, name in OPENAI_CLIENTS.items()
    ]
)
def model(request, provider, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", KEY)
    return provider.model(*PRICES, name=request.param)


def ok(message, *more, **fields):
    return Http(200, completion(message, *more, **fields))


def tool(name, arguments):
    return {
        "content": None,
        "tool_calls": [{"id": "a", "type": "function", "function": {"name": name, "arguments": arguments}}],
    }


def first(provider, answers):
    """These, and then good moves."""
    answers = list(answers)
    provider.answer = lambda call: answers.pop(0) if answers else good_player(call)


def between_moves(provider, faults):
    """A fault before each good move, while they last."""
    faults = list(faults)
    provider.answer = lambda call: faults.pop(0) if faults and call.number % 2 else good_player(call)


def spent(result):
    return float(re.search(r"Spent \$([\d.]+)", result.out)[1])


def test_usage_is_checked_against_its_own_total(cli, provider, model):
    thought = {"completion_tokens_details": {"reasoning_tokens": 2000}}
    forms = [
        ({**thought, "total_tokens": 3010}, (1000, 2010, 2000)),  # xAI
        ({"total_tokens": 3010}, (1000, 2010, 2000)),  # Gemini's compatible endpoint
        ({**thought, "completion_tokens": 2010, "total_tokens": 3010}, (1000, 2010, 2000)),  # OpenAI
        ({**thought, "total_tokens": 1010}, (1000, 2010, 2000)),
        ({"reasoning_tokens": 4}, (1000, 10, 4)),  # SGLang
        ({"prompt_tokens_details": {"cached_tokens": 700}, "total_tokens": 1710}, (1700, 10, 0)),
        ({"cache_read_input_tokens": 700, "cache_creation_input_tokens": 20, "total_tokens": 1730}, (1720, 10, 0)),
        ({"cache_read_input_tokens": 700, "cache_creation_input_tokens": 20}, (1000, 10, 0)),  # litellm's proxy
        ({"cache_read_input_tokens": 5000}, (6000, 10, 0)),
        ({"completion_tokens": None, "total_tokens": None}, (None, None, None)),
    ]
    first(provider, [ok({"content": DOWN}, **usage) for usage, _ in forms])
    cli.run(*model, "model.check_truncation=false")
    calls = table("calls").head(len(forms))
    assert calls.select("input_tokens", "output_tokens", "reasoning_tokens").rows() == [right for _, right in forms]
    assert calls["cost"][0] == pytest.approx((1000 * 10 + 2010 * 30) / 1e6)


def test_bedrocks_cached_tokens_are_input(cli, provider, monkeypatch):
    for name, value in {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": KEY, "REGION_NAME": "us-east-1"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    usage = {"inputTokens": 3, "outputTokens": 10, "cacheReadInputTokens": 5000, "cacheWriteInputTokens": 100}
    message = {"role": "assistant", "content": [{"text": DOWN}]}
    body = {"output": {"message": message}, "stopReason": "end_turn", "usage": usage | {"totalTokens": 5113}}
    provider.answer = lambda _: Http(200, body)
    name = "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0"
    cli.run("env.alpha=0.1", *provider.model(name=name))
    call, price = table("calls").row(0, named=True), table_entry(name)
    assert (call["input_tokens"], call["cached_tokens"], call["output_tokens"]) == (5103, 5000, 10)
    rates = ("input_cost_per_token", "output_cost_per_token", "cache_read_input_token_cost")
    rates += ("cache_creation_input_token_cost",)
    assert call["cost"] == pytest.approx(sum(price[rate] * n for rate, n in zip(rates, usage.values(), strict=True)))


def test_hidden_reasoning_counts_against_the_cap_at_the_tables_price(cli, provider):
    usage = {"total_tokens": 3010, "completion_tokens_details": {"reasoning_tokens": 2000}}
    provider.answer = lambda call: ok({"content": good_player(call).text}, **usage)
    result = cli.run("max_cost=0.05", *provider.model(name="openai/gpt-4.1"), expect=1)
    billed = len(provider.calls) * (1000 * 2 + 2010 * 8) / 1e6
    assert (billed <= 0.05, spent(result)) == (True, pytest.approx(billed, abs=1e-4))


def test_a_cost_that_the_server_reports_is_the_cost(cli, provider, model):
    forms = [
        ({"cost": 0.25}, 0.25),
        ({"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}, 0.21),
        ({"cost_in_usd_ticks": 3e9}, 0.3),
        ({"cost": {"total_cost": 0.4}}, 0.4),
        ({"estimated_cost": 0.5}, 0.5),
    ]
    first(provider, [ok({"content": DOWN}, **usage) for usage, _ in forms])
    cli.run(*(line for line in model if line not in PRICES))
    assert table("calls")["cost"].to_list()[: len(forms)] == pytest.approx([cost for _, cost in forms])


def test_an_answer_is_read_wherever_it_comes(cli, provider, model):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": DRAFT}]}
    forms = [
        ok({"content": [{"type": "text", "text": '{"action": '}, {"type": "text", "text": '"down"}'}]}),
        ok({"content": [thinking, {"type": "text", "text": "down"}]}),  # Mistral
        ok({"content": [{"type": "reasoning", "summary": [{"text": DRAFT}]}, {"type": "text", "text": DOWN}]}),
        ok({"content": None, "reasoning_content": f"{DRAFT} So: {DOWN}"}),
        ok({"content": "", "reasoning": "down"}),
        ok({"content": DOWN}, None),
        ok({"content": DOWN}, "error", choice={"error": {"code": 502, "message": "Provider disconnected"}}),
        ok(tool("move", '{"direction": "down"}'), "tool_calls"),
        ok(tool("step", DOWN), "tool_calls"),
        ok(tool("go", {"where": "down"}), "tool_calls"),
        ok(tool("down", ""), "tool_calls"),
        ok({"content": f"[THINK]{DRAFT}[/THINK]down"}),
        ok({"content": f"<|channel|>analysis<|message|>{DRAFT}<|end|><|channel|>final<|message|>down"}),
        ok({"content": r"So \boxed{down}"}),
    ]
    first(provider, forms)
    cli.run(*model, "model.params.tools=[{type:function,function:{name:step}}]", "agent.keep_thinking=false")
    assert "Perhaps" not in str(provider.calls[-1].body)
    calls = table("calls")
    assert table("steps")["action"].to_list()[: len(forms)] == ["down"] * len(forms)
    assert (provider.repeats(), calls["finish_reason"][5]) == (0, None)
    assert json.loads(calls["reply"][7]) == {"name": "move", "arguments": '{"direction": "down"}'}
    assert '"name": "move"' in next(Path("multirun/default/journal").iterdir()).read_text()


def test_a_billed_response_without_an_answer_is_retried_and_counted(cli, provider, model):
    gone = {"error": {"code": 502, "message": "Provider returned error"}}
    faults = [
        ok({"content": None}, None, (1000, 0)),
        ok({"content": ""}, "stop", (1000, 0)),
        ok({"content": " \n"}, "length", (1000, 0)),
        ok({"content": None}, "stop", (1000, 900)),
        ok({"content": None, "reasoning_content": DRAFT}, "stop", (1000, 900)),
        ok({"content": DRAFT}, "error", (1000, 900), choice=gone),
        ok({"content": ""}, "stop", (1000, 900), choice={"native_finish_reason": "MALFORMED_FUNCTION_CALL"}),
        Http(200, {**completion({}, usage=(1000, 900)), "choices": []}),
    ]
    between_moves(provider, faults)
    result = cli.run("env=high_hard", "max_cost=100", *model)
    assert (only_episode()["invalid_actions"], provider.repeats()) == (0, len(faults))
    assert spent(result) == pytest.approx(only_episode()["cost"] + (8000 * 10 + 4500 * 30) / 1e6, abs=0.006)


@pytest.mark.parametrize(
    "fault",
    [ok({"content": ""}, usage=None), Http(200, "<html>"), Http(504), error(400, "No.", code="output_parse_failed")],
    ids=["no usage", "html", "gateway time-out", "groq"],
)
def test_what_may_have_been_billed_counts_at_its_reservation(cli, provider, model, fault):
    provider.answer = lambda _: fault
    result = cli.run("max_cost=0.07", *model, "model.max_tokens=200", expect=1)
    assert (len(provider.calls), "Stopped at max_cost" in result.err, has_rows("episodes")) == (2, True, False)


def test_a_reply_that_keeps_coming_without_an_answer_is_a_failed_try_that_may_bias_the_means(cli, provider):
    provider.answer = lambda _: ok({"content": None, "reasoning_content": DRAFT})
    result = cli.run(*provider.model(), expect=1)
    assert (len(provider.calls), table("attempts")["status"].to_list()) == (4, ["provider_error"])
    assert "may be biased" in result.out


def test_a_refusal_is_a_failed_try(cli, provider, model):
    provider.answer = lambda _: ok({"content": None, "refusal": "I cannot help with that."})
    assert "I cannot help" in cli.run(*model, expect=1).err
    assert (len(provider.calls), has_rows("episodes")) == (1, False)


def test_half_a_reply_is_no_move_however_its_end_is_named(cli, provider, model):
    provider.answer = lambda _: ok({"content": '{"act'}, "content_filter: RECITATION")
    assert "withheld" in cli.run(*model, expect=1).err
    first(provider, [ok({"content": f"{DRAFT} Let me"}, "max_tokens")])
    cli.run(*model)
    assert (only_episode()["invalid_actions"], only_episode()["truncated_replies"]) == (0, 1)


def test_a_reply_that_ollama_did_not_finish_is_no_move(cli, provider):
    provider.answer = lambda _: Http(200, {"message": {"role": "assistant", "content": '{"act'}, "done": False})
    assert "broke off" in cli.run(*provider.model("model.retries=0", name="ollama_chat/m"), expect=1).err


def test_the_error_for_the_output_limit_is_a_cut_off_reply_of_unknown_usage(cli, provider, model):
    first(provider, [Say(DOWN), OUTPUT_LIMIT])
    result = cli.run("max_cost=100", *model, "model.max_tokens=4000")
    calls = table("calls")
    assert calls.select("finish_reason", "output_tokens", "cost").row(1) == ("length", None, None)
    assert (only_episode()["cost"], only_episode()["truncated_replies"]) == (None, 1)
    assert spent(result) - calls["cost"].sum() > 4000 * 30 / 1e6 - 0.006


def test_without_max_tokens_that_error_counts_at_the_models_own_limit(cli, provider, monkeypatch):
    first(provider, [Say(DOWN), OUTPUT_LIMIT])
    cli.run(*shipped("gpt-5.4", provider, monkeypatch))
    entry, spend = table_entry("openai/gpt-5.4"), cli.json("analyze")[0]["spend"]
    assert spend["unknown_requests"] == 1
    assert spend["unknown_at_most"] >= entry["max_output_tokens"] * entry["output_cost_per_token"]


def test_a_time_out_counts_at_the_limit_that_was_sent_however_short_the_others_were(cli, provider):
    provider.answer = lambda call: Say(DOWN) if call.number == 1 else Http(504)
    result = cli.run("max_cost=0.5", *provider.model(*PRICES, "model.max_tokens=8000"), expect=1)
    assert "Stopped at max_cost" in result.err
    assert 0.3 < sum(call.body["max_tokens"] for call in provider.calls[1:]) * 30 / 1e6 < 0.5


def test_the_responses_apis_final_answer_and_refusal_are_read(cli, provider, monkeypatch):
    def response(*messages):
        items = [{"type": "message", "id": "m", "role": "assistant", "status": "completed", **one} for one in messages]
        usage = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
        about = {"id": "r", "object": "response", "created_at": 1, "model": "gpt-5.4", "status": "completed"}
        return Http(200, {**about, "output": items, "usage": usage})

    def words(text, phase):
        return {"phase": phase, "content": [{"type": "output_text", "text": text, "annotations": []}]}

    refusal = response({"content": [{"type": "refusal", "refusal": "I cannot help."}]})
    first(provider, [response(words("Checking the map", "commentary"), words("down", "final_answer")), refusal])
    model = [*shipped("gpt-5.4", provider, monkeypatch), "model.params.reasoning_effort=low", "agent.tool_calls=true"]
    assert "withheld the reply (I cannot help.)" in cli.run(*model, expect=1).err
    assert [call.format for call in provider.calls] == ["responses"] * 2
    assert '"text": "down"' in json.dumps(provider.calls[1].body)


def test_geminis_and_claudes_faults_are_read_alike(cli, provider, monkeypatch):
    def candidate(reason, **more):
        return Http(200, {"candidates": [{"finishReason": reason, **more}], "usageMetadata": GEMINI_USAGE})

    thought = {"content": {"role": "model", "parts": [{"text": DRAFT, "thought": True}]}}
    faults = [candidate("MALFORMED_FUNCTION_CALL"), candidate("UNEXPECTED_TOOL_CALL"), candidate("OTHER")]
    faults += [candidate("STOP"), candidate("STOP", **thought), Http(200, {"usageMetadata": GEMINI_USAGE})]
    between_moves(provider, faults)
    result = cli.run("env=high_hard", "max_cost=100", *shipped("gemini-3-flash", provider, monkeypatch), *PRICES)
    assert (only_episode()["invalid_actions"], provider.repeats()) == (0, len(faults))
    assert spent(result) == pytest.approx(only_episode()["cost"] + 6 * (1000 * 10 + 500 * 30) / 1e6, abs=0.006)

    first(provider, [Say(DOWN, "MALFORMED_FUNCTION_CALL")])
    cli.run(*shipped("gemini-3-flash", provider, monkeypatch), "out=read")
    assert table("calls", "read").select("reply", "finish_reason").row(0) == (DOWN, "malformed_function_call")

    blocked = Http(200, {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}, "usageMetadata": GEMINI_USAGE})
    for config, refusal in [("gemini-3-flash", blocked), ("claude-haiku-4.5", Say(None, "refusal"))]:
        first(provider, [refusal])
        assert "withheld" in cli.run(*shipped(config, provider, monkeypatch), "out=refused", expect=1).err

    first(provider, [Say(None), Say(DOWN), Say("Let me", "model_context_window_exceeded")])
    cli.run(*shipped("claude-haiku-4.5", provider, monkeypatch), "out=full")
    assert table("episodes", "full").select("status", "steps").row(0) == ("context_overflow", 1)


OVERFLOWS = [
    error(
        400,
        "You passed 4097 input tokens. However, the model's context length is only 4096 tokens",
    ),
    error(400, "max_tokens must be at least 1, got -186."),
    error(400, "The input (5000 tokens) is longer than the model's context length (4096 tokens)."),
    error(500, "Context size has been exceeded.", type="server_error"),
    error(400, "the request exceeds the available context size", type="exceed_context_size_error"),
    Http(400, {"error": "Trying to keep the first 5000 tokens when context the overflows."}),
    Http(200, {"error": "The number of tokens to keep from the initial prompt is greater than the context length."}),
    error(422, "`inputs` tokens + `max_new_tokens` must be <= 4096. Given: 5000 `inputs` tokens"),
    error(400, "Please reduce the length of the messages or completion."),
    error(400, "This model's maximum prompt length is 4096 but the request contains 5000 tokens."),
    error(400, "input length and `max_tokens` exceed context limit: 199759 + 8192 > 200000"),
    Http(200, {"error": {"code": 400, "message": "This endpoint's maximum context length is 4096 tokens."}}),
    error(400, "Input too long: 5000 input tokens, limit is 4096 for this model"),
    error(400, "Requested input length 5000 exceeds maximum input length 4096"),
    error(400, "the input token count is 5000 but model only supports up to 4096"),
    error(413, "The estimated number of tokens (5000) exceeded this model context window limit (4096)."),
]


def test_an_overflow_is_known_in_any_words(cli, provider, model):
    left = list(OVERFLOWS)
    provider.answer = lambda call: left.pop() if call.step == 2 else good_player(call)
    cli.run("-m", f"seed=range({len(OVERFLOWS)})", *model)
    assert table("episodes")["status"].to_list() == ["context_overflow"] * len(OVERFLOWS)


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        (
            error(400, "You have reached your specified API usage limits. You will regain access on 2027-01-01."),
            "spend limit",
        ),
        (
            error(429, "Your organization is over its cap.", details={"error_code": "enforced_spend_limit_reached"}),
            "spend limit",
        ),
        (error(429, "Your prepayment credits are depleted.", status_name="RESOURCE_EXHAUSTED"), "quota or credit"),
        (error(403, "Key limit exceeded (total limit)."), "spend limit"),
        (
            error(413, "Request too large for model `m` on tokens per minute (TPM): Limit 8000, Requested 9000"),
            "tokens a minute",
        ),
        (error(400, '"auto" tool choice requires --enable-auto-tool-choice to be set'), "agent.tool_calls=false"),
    ],
    ids=range(6),
)
def test_a_limit_stops_the_model_and_is_named(cli, provider, model, fault, named):
    provider.answer = lambda _: fault
    result = cli.run("-m", "seed=0,1", "concurrency=1", *model, expect=1)
    assert (len(provider.calls), named in result.err) == (1, True)


def test_an_unknown_refusal_gets_no_advice_about_settings(cli, provider):
    provider.answer = lambda _: error(400, "The moon is in the wrong phase.")
    message = cli.run(*provider.model(), expect=1).err
    assert ("wrong phase" in message, "model.temperature" in message) == (True, False)


@pytest.mark.parametrize("agent", ["llm", "llm_memory"])
@pytest.mark.parametrize("count", [lambda step: min(step, 7), lambda step: step % 8], ids=["flat", "falling"])
def test_a_server_that_drops_history_is_stopped_and_no_such_reply_is_played(cli, provider, model, count, agent):
    provider.answer = lambda call: Say("up", usage=(400 + 30 * count(call.step), 2))
    run = (f"agent={agent}", "env.alpha=1", *model)
    result = cli.run(*run, expect=1)
    assert ("silently dropping" in result.err, "context length" in result.err) == (True, True)
    assert not has_rows("episodes")
    provider.answer = lambda call: Say("down", usage=(400 + 30 * call.step, 2))
    cli.run(*run)
    played = table("steps")["action"].to_list().count("up")
    assert played == 7 or "openrouter" in str(model)  # whose hosts count differently, so one count proves nothing


def test_a_window_or_a_made_up_count_is_not_taken_for_that(cli, provider):
    provider.answer = lambda _: Say("up")
    cli.run("agent=llm_memory", "agent.window=2", *provider.model())
    provider.answer = lambda _: Say("up", usage=(10, 10))
    cli.run(*provider.model())
    assert table("episodes")["server_truncated"].to_list() == [False, False]


@pytest.mark.parametrize(
    ("count", "is_flat"),
    [
        (lambda step: 2048, True),
        (lambda step: 1100 + 37 * step % 73, True),
        (lambda step: 400 + 30 * step + 100 * (step % 2), False),
    ],
    ids=["flat", "hovering", "rising"],
)
def test_with_thinking_sent_back_the_count_may_fall_but_not_stay_flat(cli, provider, count, is_flat):
    def answer(call):
        tokens = count(call.step)
        return Say(None, calls=[("move", {"direction": "up"})], usage=(tokens, 10), thought="Hmm.")

    provider.answer = answer
    result = cli.run("agent.tool_calls=true", "env.alpha=1", *provider.model(), expect=is_flat)
    assert ("silently dropping" in result.err) is is_flat


@pytest.mark.parametrize(
    ("usage", "more", "status"),
    [
        ((4059, 37), [], "context_overflow"),
        ((4032, 64), [], "context_overflow"),
        ((4059, 37), ["model.max_tokens=500"], "context_overflow"),
        ((4059, 37), ["model.max_tokens=37"], "output_exhausted"),
        ((4059, 512), [], "output_exhausted"),  # the server's own limit
    ],
)
def test_a_reply_that_stops_for_lack_of_context_is_an_overflow(cli, provider, usage, more, status):
    provider.answer = lambda call: Say("Let me see", "length", usage) if call.step == 3 else good_player(call)
    cli.run(*provider.model(*more))
    assert table("episodes").select("status", "steps", "invalid_actions").row(0) == (status, 2, 0)


@pytest.mark.parametrize("content_type", ["application/json", "text/event-stream"])
def test_a_huge_reply_is_refused_at_the_limit_and_not_asked_for_again(cli, provider, model, content_type):
    flood = Flood(content_type)
    provider.answer = lambda _: flood
    result = cli.run(*model, expect=1)
    limit = 16 if content_type == "application/json" else 128
    assert f"over {limit} MB" in result.err
    assert len(provider.calls) == 1
    assert flood.sent < (limit + 20) * 10**6


def test_a_stream_that_goes_on_is_not_dropped_at_the_time_out(cli, provider):
    pieces = [{"choices": [{"delta": {"reasoning_content": "Hmm. "}}]}] * 30
    pieces.append({"choices": [{"delta": {"content": DOWN}, "finish_reason": "stop"}]})
    provider.answer = lambda _: SlowStream([f"data: {json.dumps(piece)}\n\n" for piece in pieces], 0.1)
    cli.run("env.alpha=0.1", *provider.model("model.stream=true", "model.timeout=2", "model.retries=0"))
    assert table("calls")["latency"].min() > 2
    assert table("calls")["reasoning"][0] == "Hmm. " * 30


def test_by_default_a_long_thought_is_waited_for(cli):
    assert "timeout: 3600" in cli.run("model=gpt-6-luna", "--cfg", "job").out


@pytest.mark.parametrize("from_headers", [False, True])
def test_the_time_out_is_for_the_whole_request(cli, provider, model, from_headers):
    provider.answer = lambda _: Trickle(from_headers)
    result = cli.run(*model, "model.timeout=0.3", "model.retries=0", expect=1)
    assert "no answer within model.timeout=0.3 seconds" in result.err


class Biller:
    """Mixes every kind of response at random, and keeps the bill. Every answer in them is the best move."""

    def __init__(self, seed):
        self._seed, self._tries, self._lock = seed, Counter(), threading.Lock()
        self.bills = []

    def __call__(self, call):
        answer = json.dumps({"action": play(call.messages)})
        with self._lock:
            self._tries[call.key] += 1
            rng = random.Random(f"{self._seed} {self._tries[call.key]} {call.messages}")  # whichever thread is first
            sent, said = sum(len(message["content"]) for message in call.messages) // 3, rng.randint(20, 400)
            counted = {"usage": (sent, said)}
            hidden = {"usage": (sent, 10), "total_tokens": sent + said}
            billed = [
                ok({"content": answer}, **counted),
                ok({"content": answer}, **hidden),
                ok({"content": answer}, usage=(sent, 1), cost=(10 * sent + 30 * said) / 1e6),
                ok({"content": [{"type": "text", "text": answer}]}, **counted),
                ok({"content": None, "reasoning_content": f"{DRAFT} {answer}"}, **hidden),
                ok(tool("move", answer), "tool_calls", **counted),
                ok({"content": f"[THINK]{DRAFT}[/THINK]{answer}"}, **counted),
                ok({"content": None, "reasoning_content": DRAFT}, **hidden),
                ok({"content": DRAFT}, "error", **counted, choice={"error": {"code": 502, "message": "Lost"}}),
                Http(200, {**completion({}, **counted), "choices": []}),
            ]
            unseen = [
                ok({"content": answer}, usage=None),
                Http(504),
                RESET,
                error(400, "No.", code="output_parse_failed"),
            ]
            free = [Http(500), Http(429), Http(529)]
            response = rng.choice([*billed, *unseen, *free, empty := ok({"content": None}, None, (sent, 0))])
            if not any(response is one for one in free):
                self.bills.append((10 * sent + 30 * said * (response is not empty)) / 1e6)
            return response


@pytest.mark.parametrize("seed", range(3))
def test_under_any_mix_of_responses_the_cap_holds_and_no_fault_is_a_step(cli, provider, model, seed):
    provider.answer = biller = Biller(seed)
    cap, in_flight = 2 + 0.5 * seed, 1 + seed
    sweep = ["-m", "seed=range(30)", f"concurrency={in_flight}", f"max_cost={cap}", *model, "model.max_tokens=400"]
    assert "Stopped at max_cost" in cli.run(*sweep, expect=1).err
    assert 0.4 * cap < sum(biller.bills) <= cap  # a quarter of them count at their reservation
    steps = table("steps")
    assert (steps.height > 0, steps["valid"].all(), steps["error"].any()) == (True, True, False)
