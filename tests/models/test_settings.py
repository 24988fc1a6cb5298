"""A setting reaches the provider, in a form that it takes, or is refused."""

import json

import pytest

from symexp.models.backends import backend_of
from symexp.models.served.library import load_litellm
from symexp.models.served.providers import has_provider, is_self_hosted
from symexp.models.spec import RECOMMENDED, ModelSpec
from tests.support.commands import ROOT
from tests.support.models import shipped
from tests.support.provider_rules import enforcing
from tests.support.search import searching_player
from tests.support.server import Say, good_player, signature
from tests.support.tables import assert_same_results, table
from tests.support.thinkers import CURRENT

SHIPPED = sorted({file.stem for file in (ROOT / "conf/model").glob("*.yaml")} - {"api", "local", *CURRENT})
SHORT = ("env.alpha=0.3",)


def any_player(call):
    return (good_player if "on a grid" in call.messages[0]["content"] else searching_player)(call)


@pytest.mark.parametrize("config", SHIPPED)
def test_each_older_model_keeps_its_providers_rules_on_a_grid_and_a_search(cli, provider, monkeypatch, config):
    provider.answer, model = enforcing(any_player), shipped(config, provider, monkeypatch)
    if config == "azure":
        monkeypatch.setenv("AZURE_API_KEY", "azure-key-0123")
        model += ["model.name=mine", "model.base_model=azure/gpt-5.4-mini"]
    cli.run(*SHORT, *model)
    cli.run("env=search/hill", "env.queries=3", *model)
    assert table("episodes").select("steps", "invalid_actions").min().row(0) == (3, 0)
    assert len(provider.calls) == table("calls").height


@pytest.mark.parametrize("config", ["gpt-5.4", "claude-haiku-4.5", "claude-opus-4.6", "gemini-3.1-pro", "gpt-oss-120b"])
def test_and_while_it_thinks(cli, provider, monkeypatch, config):
    provider.answer = enforcing(any_player)
    cli.run(
        "env=search/hill", "env.queries=2", *shipped(config, provider, monkeypatch), "model.params.reasoning_effort=low"
    )
    assert len(provider.calls) == 2


def test_claude_gets_the_users_top_p_in_place_of_the_default_temperature(cli, provider, monkeypatch):
    provider.answer, model = enforcing(any_player), shipped("claude-haiku-4.5", provider, monkeypatch)
    assert "does not take top_p=0.95" in cli.run("env=search/hill", "env.queries=1", *model).err
    cli.run("env=search/hill", "env.queries=1", *model, "model.params.top_p=0.5")
    assert [(call.body.get("temperature"), call.body.get("top_p")) for call in provider.calls] == [
        (0.7, None),
        (None, 0.5),
    ]


def test_claude_and_gemini_keep_their_rules_behind_a_gateway(cli, provider):
    provider.answer = any_player
    cli.run("env=search/hill", "env.queries=1", *provider.model(name="claude-sonnet-4-6"))
    assert {"temperature", "top_p"} & provider.calls[0].body.keys() == {"temperature"}
    assert "Google advises 1" in cli.run(*provider.model(name="gemini-3-flash"), "dry_run=true").out


def test_the_check_sends_what_a_run_would(cli, provider, monkeypatch):
    def settings(call):
        return json.dumps({key: value for key, value in call.body.items() if key not in ("messages", "system")})

    provider.answer = enforcing(lambda _: Say("up"))
    model = [*shipped("claude-haiku-4.5", provider, monkeypatch), "model.max_tokens=99"]
    assert cli("models", "--check", *model).code == 0
    checked = set(map(settings, provider.calls))
    provider.calls.clear()
    cli.run("env.alpha=0.1", *model)
    cli.run("env=search/hill", "env.queries=1", *model)
    assert checked == set(map(settings, provider.calls))
    both = cli("models", "--check", *model, "model.temperature=0.5", "model.params.top_p=0.5")
    assert (both.code, "cannot both" in both.out) == (1, True)


@pytest.mark.parametrize(
    ("setting", "key"),
    [
        ("thinking_level=low", "thinking_level"),
        ("thinking_budget=1024", "thinking_budget"),
        ("thinking_level=none", "thinking_level"),
        ("include_thoughts=false", "include_thoughts"),
        ("temprature=0.5", "temprature"),
        ("thinking={type:enabled,budget_tokens:1024}", "thinking.budget_tokens"),
    ],
)
def test_a_setting_that_would_be_dropped_is_refused(cli, provider, monkeypatch, setting, key):
    message = cli.refused("run", *shipped("gemini-3-flash", provider, monkeypatch), f"model.params.{setting}")
    assert (f"model.params.{key} would not reach" in message, provider.calls) == (True, [])


@pytest.mark.parametrize(
    ("config", "setting", "on_the_wire"),
    [
        ("gemini-3-flash", "reasoning_effort=low", '"thinkingLevel": "low"'),
        ("gemini-3-flash", "thinkingConfig.thinkingLevel=high", '"thinkingLevel": "high"'),
        ("claude-haiku-4.5", "thinking={type:enabled,budget_tokens:2000}", '"budget_tokens": 2000'),
        ("claude-haiku-4.5", "reasoning_effort=none", '"temperature": 0'),
        ("claude-haiku-4.5", "thinking.type=disabled", '"type": "disabled"'),
        ("claude-haiku-4.5", "parallel_tool_calls=false", '"disable_parallel_tool_use": true'),
        ("gemini-3-flash", "reasoning_effort=disable", '"includeThoughts": false'),
        ("gpt-4.1", "extra_body.top_k=3", '"top_k": 3'),
        ("gpt-4.1", "extra_headers.x-team=red", '"x-team": "red"'),
        ("gpt-4.1", "drop_params=true", '"temperature": 0'),
        ("gpt-oss-120b", "seed=7", '"max_tokens": 16384'),
    ],
)
def test_a_setting_that_arrives_is_taken(cli, provider, monkeypatch, config, setting, on_the_wire):
    cli.run("env.alpha=0.1", *shipped(config, provider, monkeypatch), f"model.params.{setting}")
    assert on_the_wire in json.dumps([provider.calls[0].body, provider.calls[0].headers])
    assert len(provider.calls) == table("calls").height


def test_two_values_that_give_one_request_are_refused(cli, provider, monkeypatch):
    model = shipped("gemini-3.1-pro", provider, monkeypatch)
    assert "pay twice" in cli.refused("run", "-m", *model, "model.params.reasoning_effort=minimal,low")
    cli.run("-m", "env.alpha=0.1", *model, "model.params.reasoning_effort=low,high")


def test_gemini_gets_its_signatures_back_and_the_user_gets_googles_advice(cli, provider, monkeypatch):
    provider.answer = lambda call: Say(good_player(call).text, thought="Hmm.")
    result = cli.run(*SHORT, *shipped("gemini-3-flash", provider, monkeypatch))
    replies = [turn["parts"] for turn in provider.calls[-1].body["contents"] if turn["role"] == "model"]
    assert [part["thoughtSignature"] for _thought, part in replies] == list(map(signature, provider.calls[:-1]))
    assert "Google advises 1" in result.err
    assert "Google" not in cli.run(*SHORT, *shipped("gemini-3-flash", provider, monkeypatch), "model.temperature=1").err


def test_a_retirement_date_is_told_in_the_list_and_before_a_run(cli, provider, monkeypatch):
    table_of_prices = load_litellm().model_cost
    monkeypatch.setitem(table_of_prices["gpt-4.1"], "deprecation_date", "2999-01-14")
    monkeypatch.setitem(table_of_prices["gpt-4.1-nano"], "deprecation_date", "2026-10-23")
    listed = cli("models").err
    assert "openai/gpt-4.1 will be retired on 2999-01-14" in listed
    assert "openai/gpt-4.1-nano was retired on 2026-10-23" in listed
    model = shipped("gpt-4.1", provider, monkeypatch)
    assert "2999-01-14" in cli.run(*model, "dry_run=true").out
    assert "2999-01-14" in cli.run("env.alpha=0.1", *model).err


def test_the_recommended_model_is_current():
    assert backend_of(ModelSpec(name=f"openai/{RECOMMENDED}")).retirement() is None
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md"), *(ROOT / "launch").glob("*.*")]
    assert [page.name for page in pages if "model=gpt-4.1" in page.read_text()] == []


def test_ollama_is_steered_to_its_chat_endpoint_and_a_larger_context(cli, provider):
    text = cli.run(*provider.model(name="ollama/llama3"), "dry_run=true").out
    assert ("model.name=ollama_chat/llama3" in text, "num_ctx" in text) == (True, True)
    assert (
        "llama3"
        not in cli.run(
            *provider.model("model.params.num_ctx=9000", "model.label=m", name="ollama_chat/llama3"), "dry_run=true"
        ).out
    )


def test_what_is_decided_without_litellm_agrees_with_it():
    litellm = load_litellm()
    assert [name for name in litellm.provider_list if not has_provider(f"{getattr(name, 'value', name)}/m")] == []
    priced = [name for name, entry in litellm.model_cost.items() if entry.get("litellm_provider") == "openai"]
    chat = [name for name in priced if litellm.model_cost[name].get("mode") == "chat" and "/" not in name]
    assert [name for name in chat if is_self_hosted(ModelSpec(name=name, api_base="http://127.0.0.1/v1"))] == []


def test_a_run_against_a_server_of_ones_own_does_not_import_litellm(cli, provider):
    command = ["-X", "importtime", "-m", "symexp.run", *SHORT, *provider.model(name="meta-llama/Llama-3.1-8B")]
    process = cli.spawn(*command)
    _, imported = process.communicate()
    assert (process.returncode, " litellm\n" in imported, " http.client\n" in imported) == (0, False, True)


def test_both_clients_send_the_same_requests_and_give_the_same_results(cli, provider, monkeypatch):
    sweep = [*SHORT, *provider.model("model.params.top_k=3", "model.max_tokens=50")]
    cli.run(*sweep, "out=plain")
    plain, provider.calls = provider.calls, []
    monkeypatch.setattr("symexp.models.served.direct.can_call_directly", lambda _: False)
    cli.run(*sweep, "out=litellm")
    assert [(call.path, call.body) for call in plain] == [(call.path, call.body) for call in provider.calls]
    assert plain[0].headers["user-agent"] != provider.calls[0].headers["user-agent"]
    assert_same_results("plain", "litellm")
