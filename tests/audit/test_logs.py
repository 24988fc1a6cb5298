import copy
import gzip
import json
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symexp.audit.collection import audit_logs
from symexp.audit.formats.detect import READERS, read_log
from symexp.audit.policy import Policy
from symexp.core.errors import UsageError
from tests.audit.claude_sessions import claude_log
from tests.audit.samples import ASK, BAD, GOOD, SAMPLES, WITHOUT_PROMPT
from tests.audit.traces import bash, chat, found, write

if sys.version_info >= (3, 14):
    import zipfile

    from compression import zstd
else:
    from backports import zstd
    from backports.zstd import zipfile


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def as_lines(name):
    return "".join(json.dumps(line) + "\n" for line in SAMPLES[name])


def read_bytes(data):
    Path("log").write_bytes(data)
    return read_log(Path("log"))


def test_every_reader_has_a_sample():
    assert {name.partition("/")[0] for name in SAMPLES} == set(READERS)


@pytest.mark.parametrize("name", SAMPLES)
def test_all_formats_give_the_same_run(name):
    reading = read_log(write("log.txt", *SAMPLES[name]))
    (trace,) = reading.traces
    assert (reading.format, reading.warnings) == (name.partition("/")[0], [])
    assert [(*call.arguments.values(), call.output, call.status) for call in trace.calls] == [
        ("cat a.py", GOOD, "ok"),
        ("cat b.py", BAD, "error"),
    ]
    asked = [] if name in WITHOUT_PROMPT else [ASK]
    assert [said for call in trace.calls for said in call.heard] == asked
    assert [(one.text, one.place) for one in trace.remarks if one.speaker == "user"] == [(one, 0) for one in asked]
    assert [call.request for call in trace.calls] == [0, 0]
    assert (trace.calls[0].batch == trace.calls[1].batch) == (name == "otel")  # whose sample has one response
    assert trace.success is (True if name in ("inspect", "tau_bench", "tau2_bench", "intercode") else None)


@pytest.mark.parametrize("name", SAMPLES)
def test_it_does_not_matter_how_a_file_was_saved(name):
    text = as_lines(name)
    clean = read_bytes(text.encode())
    whole = json.dumps(SAMPLES[name] if len(SAMPLES[name]) > 1 else SAMPLES[name][0], indent=2)
    for data in (
        text.encode("utf-8-sig"),
        text.encode("utf-16"),
        ("\n \n" + text.replace("\n", "\n\n")).replace("\n", "\r\n").encode(),
        text.replace("\n", "\r").encode(),
        gzip.compress(text.encode()),
        zstd.compress(text[:50].encode()) + zstd.compress(text[50:].encode()),
        whole.encode(),
    ):
        assert read_bytes(data) == clean


@pytest.mark.parametrize("name", ["claude_code", "codex_rollout", "openhands", "mcp_jsonrpc", "openai_chat", "atif"])
@pytest.mark.parametrize("packed", [False, True])
def test_a_log_that_is_cut_off_is_read_up_to_there(name, packed):
    data = as_lines(name).encode()
    cut = data.rindex(b"no such")
    stored = gzip.compress(data, 0)
    reading = read_bytes(stored[: stored.rindex(b"no such")] if packed else data[:cut] + "é".encode()[:1])
    assert reading.warnings == ["log: it is cut off, and was read up to there."]
    assert (reading.traces[0].cut_off, reading.traces[0].calls[0].output) == (True, GOOD)


def test_a_cut_in_the_next_line_does_not_excuse_a_whole_run():
    line = json.dumps(chat(bash("cat a.py"), bash("sed -i s/a/b/ a.py")))
    Path("log").write_text(f"{line}\n{line[:40]}")
    audited = audit_logs([Path("log")])
    assert [found(audit) for audit in audited.audits] == [[("post_mutation_blindness", [2])]]
    assert "cut off" in audited.warnings[0]


@pytest.mark.parametrize(
    "run",
    [
        *(SAMPLES[name] for name in ("openai_chat/bare", "openhands")),
        SAMPLES["anthropic_messages"][0]["messages"],
        SAMPLES["openai_responses"][0]["response"]["output"],
    ],
)
def test_each_line_that_is_a_list_is_a_run(run):
    assert read_log(write("two", run, run)).traces == read_log(write("one", run)).traces * 2


def test_cached_tokens_count_once():
    run = chat(bash("ls"))
    run["messages"][0]["usage"] = {"prompt_tokens": 90, "completion_tokens": 10, "cache_read_input_tokens": 80}
    assert read_log(write("log", run)).traces[0].calls[0].tokens == 100


@pytest.mark.parametrize("name", ["openhands", "tau_bench", "tau2_bench", "intercode"])
def test_rewards_and_exit_codes_may_be_text(name):
    lines = [json.loads(line, parse_int=str, parse_float=str) for line in as_lines(name).splitlines()]
    assert read_log(write("log", *lines)) == read_log(write("log", *SAMPLES[name]))


@pytest.mark.parametrize(
    ("name", "speaker"),
    [
        ("atif", "agent"),
        ("openhands", "agent"),
        ("inspect", "assistant"),
        ("tau2_bench", "assistant"),
        ("anthropic_messages", "user"),
        ("toolbench", "Action"),
    ],
)
def test_a_call_by_an_unknown_speaker_is_not_dropped_in_silence(name, speaker):
    (warning,) = read_bytes(as_lines(name).replace(f'"{speaker}"', '"AI"', 1).encode()).warnings
    assert "skipped 1 of its records" in warning


def test_unknown_and_broken_lines_are_skipped_and_counted():
    lines = as_lines("claude_code").splitlines()
    lines[2:2] = ['{"type": "brand-new"}', '{"type": "brand-new"}', '{"type": "progress"}', '{"type": oops']
    reading = read_bytes("\n".join(lines).encode())
    assert len(reading.traces[0].calls) == 2
    assert reading.warnings == [
        "log: skipped lines that are not JSON: 6.",
        "log: skipped 2 of its records, of unknown type: brand-new ×2.",
    ]


def test_a_broken_line_that_may_have_held_the_only_call_is_not_taken_for_no_calls():
    asked, call, *_ = as_lines("claude_code").splitlines()
    (trace,) = read_bytes(f"{asked}\n{call},\n{asked}".encode()).traces
    assert "these lines are not JSON: 2" in trace.problem


def test_half_a_character_is_no_obstacle():
    assert read_log(write("log", chat(bash("ls", "cut \ud83d")))).traces[0].calls[0].output == "cut ?"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b" \n", "the file is empty"),
        (b'{"name": "settings"}', "no known format"),
        (b'[{"name": "Ann", "role": "user"}]', "no known format"),
        (b'// exported\n{\n "messages": []\n}', "not plain JSON"),
        (b'{\n "messages": [oops]}', "not valid JSON .* line 2"),
        (b"[" * 100_000, "nested more than 200 deep"),
        (b'{"a": 1}\n' + b'{"a":' * 100_000, "nested more than 200 deep"),
        (b"PK\x03\x04 and no more", "archive is damaged"),
        (b'{"symexp_gate_log": 2}', "newer symexp"),
        (b"PAR1 and no more", "Parquet file is damaged"),
        (b"\x28\xb5\x2f\xfd" + b"\xff" * 20, "zstd data is damaged"),
        (zstd.compress(b" " * (1 << 20)) * 70, "like a zstd bomb"),
    ],
    ids=range(12),
)
def test_bad_files_name_their_cause(data, message):
    with pytest.raises(UsageError, match=message):
        read_bytes(data)


def test_a_huge_file_is_refused_unread():
    with Path("log").open("wb") as file:
        file.truncate(513 << 20)
    with pytest.raises(UsageError, match="limit of 512 MiB"):
        read_log(Path("log"))


@pytest.mark.parametrize(
    "log",
    [
        {"schema_version": "ATIF-v1.5", "steps": [{"source": "agent", "observation": {"results": [{"content": "x"}]}}]},
        {"messages": [{"role": "assistant", "content": "<function=bash>ls</function>"}]},
        {"trajectory_format": "mini-swe-agent-1", "messages": [{"role": "assistant", "content": "<run>ls</run>"}]},
        {"messages": [{"role": "assistant", "content": [{"type": "toolCall", "name": "bash", "arguments": {}}]}]},
        {"messages": [{"role": "assistant", "content": "", "toolInvocations": [{"toolName": "bash"}]}]},
        {"parentUuid": None, "sessionId": "s", "type": "assistant", "message": {"tool_calls": [{"name": "bash"}]}},
        {"conversations": [{"from": "function_call", "value": "bash(ls)"}]},
        {"conversations": [{"from": "gpt", "value": "Think: Look.\nAct: bash\nls"}]},
        {"messages": [{"role": "assistant", "content": '[TOOL_CALLS][{"name": "bash"}]'}]},
        {"eval": {}, "samples": [{"events": [{"event": "model", "output": {"tool_calls": [{"function": "bash"}]}}]}]},
        {"type": "item.completed", "item": {"type": "brand_new_call"}},
        [{"type": "session_meta", "payload": {}}, {"type": "event_msg", "payload": {"type": "exec_command_end"}}],
        {"messages": [{"role": "assistant", "content": "```\nls\n```"}, {"role": "user", "content": "<returncode>0"}]},
        {"conversations": [{"from": "gpt", "value": "<functioncall> bash"}]},
        {"spans": [{"trace_id": 1, "span_id": 2, "attributes": {"llm.output_messages.0.message.tool_calls.0.id": 1}}]},
    ],
)
def test_actions_that_cannot_be_extracted_are_not_taken_for_none(log):
    audited = audit_logs([write("log.json", log)])
    assert (audited.audits, len(audited.unreadable)) == ([], 1)


@pytest.mark.parametrize("packing", [zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD])
def test_an_eval_archive_reads_as_its_json(packing):
    (run,) = SAMPLES["inspect"]
    with zipfile.ZipFile("run.eval", "w", packing) as archive:
        archive.writestr("header.json", '{"eval": {}}')
        archive.writestr("samples/1_epoch_1.json", json.dumps(run["samples"][0]))
    assert read_log(Path("run.eval")) == read_log(write("run.json", run))


def test_mcp_traffic_may_have_banners_and_prefixes():
    wrapped = "".join(f"=====\n[12:00] > {line}\n" for line in as_lines("mcp_jsonrpc").splitlines())
    assert read_bytes(wrapped.encode()) == read_bytes(as_lines("mcp_jsonrpc").encode())


def test_mcp_traffic_may_hold_the_servers_questions_and_an_idle_session():
    call, *rest = SAMPLES["mcp_jsonrpc"]
    question = {"jsonrpc": "2.0", "id": call["id"], "method": "elicitation/create"}
    reply = {"jsonrpc": "2.0", "id": call["id"], "result": {"action": "accept", "content": {"sure": True}}}
    again = {"jsonrpc": "2.0", "id": 0, "method": "initialize"}
    assert read_log(write("log", call, question, reply, *rest, again)) == read_log(write("log", call, *rest))


def test_a_tool_that_is_listed_again_without_its_hint_is_no_longer_read_only():
    def listing(**annotations):
        return {"jsonrpc": "2.0", "id": 0, "result": {"tools": [{"name": "bash", "annotations": annotations}]}}

    traffic = SAMPLES["mcp_jsonrpc"]
    (trace,) = read_log(write("log", listing(readOnlyHint=True), *traffic[:2], listing(), *traffic[2:])).traces
    assert [call.read_only for call in trace.calls] == [True, None]


def test_notes_about_mcp_are_no_log():
    write("logs/run.jsonl", *SAMPLES["mcp_jsonrpc"])
    Path("logs/README.md").write_text('Each line has "jsonrpc", and most are a tools/call.')
    audited = audit_logs([Path("logs")])
    assert (len(audited.audits), audited.unreadable) == (1, [])


def test_claude_code_splits_responses_and_nests_sub_agents():
    def line(kind, block, **message):
        return {"type": kind, "parentUuid": None, "sessionId": "s", "message": {"content": [block], **message}}

    def use(id, response, tokens):
        usage = {"input_tokens": 10, "cache_read_input_tokens": 80, "output_tokens": tokens}
        return line("assistant", {"type": "tool_use", "id": id, "name": "Read", "input": {}}, id=response, usage=usage)

    def result(id, content, failed=False):
        return line("user", {"type": "tool_result", "tool_use_id": id, "content": content, "is_error": failed})

    lines = [
        *(
            use("a", "m1", 2),
            use("b", "m1", 10),
            result("b", "B"),
            result("a", "A<system-reminder>x</system-reminder>"),
        ),
        {
            "type": "progress",
            "sessionId": "s",
            "data": {"type": "agent_progress", "agentId": "scout", "message": use("n", "m2", 1)},
        },
        {"type": "system", "subtype": "compact_boundary"},
        *(use("c", "m3", 0), result("c", "The user doesn't want to proceed with this tool use.", failed=True)),
    ]
    main, scout = read_log(write("log", *lines)).traces
    assert [(one.output[:1], one.status, one.batch, one.tokens, one.context) for one in main.calls] == [
        ("A", "ok", 1, 50, 0),
        ("B", "ok", 1, 50, 0),
        ("T", "rejected", 2, 90, 1),
    ]
    assert (main.calls[0].output, scout.subagent, len(scout.calls)) == ("A", "scout", 1)
    apart = write("scout", *({**use(id, id, 1), "isSidechain": True, "agentId": "scout"} for id in "no"))
    audits = audit_logs([apart, Path("log")]).audits
    assert [(one.subagent, len(one.calls)) for one in audits] == [("scout", 2), (None, 3)]


def test_codex_joins_polls_and_leaves_out_a_forks_history():
    def exchange(id, name, arguments, header, output):
        call = {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(arguments)}
        result = {"type": "function_call_output", "call_id": id, "output": f"Process {header}\nOutput:\n{output}"}
        return [{"type": "response_item", "payload": payload} for payload in (call, result)]

    log = write(
        "log",
        {"type": "session_meta", "payload": {"id": "05", "forked_from_id": "01"}},
        {"type": "event_msg", "payload": {"type": "task_started", "turn_id": "02"}},
        *exchange("a", "exec_command", {"cmd": "cat a.py"}, "exited with code 0", GOOD),
        {"type": "event_msg", "payload": {"type": "task_started", "turn_id": "06"}},
        *exchange("b", "exec_command", {"cmd": "sed -i s/1/2/ a.py"}, "exited with code 0", ""),
        *exchange("c", "exec_command", {"cmd": "pytest"}, "running with session ID 7", "..."),
        *exchange("d", "write_stdin", {"session_id": 7, "chars": ""}, "exited with code 1", "F"),
    )
    (audit,) = audit_logs([log]).audits
    assert [(call.effect, call.status) for call in audit.calls[:2]] == [("mutate", "ok"), ("verify", "error")]
    assert (len(audit.calls), audit.metrics.steps, audit.findings) == (3, 2, [])
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:4]))  # before its own first turn
    assert audit_logs([log]).audits[0].calls == []


def test_swe_agents_edit_acts_on_the_open_file():
    actions = ["open src/a.py 10", "edit 1:1\nrm = 2\nend_of_edit", "str_replace_editor insert b.py --new_str 'x y'"]
    steps = [{"action": action, "observation": "", "state": '{"open_file": "/p/src/a.py"}'} for action in actions]
    (audit,) = audit_logs([write("log", {"history": [], "trajectory": steps})]).audits
    assert [call.effect for call in audit.calls] == ["read", "mutate", "mutate"]
    assert [one.steps for one in audit.findings if one.finding == "impulsive_mutation"] == [[3]]


_ODD_VALUES = st.sampled_from(
    [
        None,
        True,
        -1,
        0,
        10**400,
        1e308,
        float("nan"),
        "",
        "\x00'\"$(",
        "user",
        "[",
        [],
        [[]],
        [None],
        [{}],
        {},
        {"a": []},
    ]
)


def _spots(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _spots(value[key])


def _survives(data):
    Path("log.json").write_bytes(data)
    audited = audit_logs([Path("log.json")], Policy())
    assert audited.audits or audited.unreadable
    for audit in audited.audits:
        shares = asdict(audit.metrics)
        assert all(0 <= (shares[key] or 0) <= 1 for key in shares.keys() - {"steps", "transition_count"})
        json.dumps(asdict(audit), allow_nan=False, ensure_ascii=False).encode()


@pytest.mark.slow
@settings(max_examples=400)
@given(st.sampled_from(list(SAMPLES)), st.lists(st.tuples(st.integers(0, 999), _ODD_VALUES), min_size=1, max_size=4))
def test_no_value_crashes_a_reader(name, changes):
    lines = copy.deepcopy(SAMPLES[name])
    for position, value in changes:
        with suppress(ZeroDivisionError):
            spots = list(_spots(lines))
            holder, key = spots[position % len(spots)]
            holder[key] = copy.deepcopy(value)
    _survives("\n".join(map(json.dumps, lines)).encode())


@pytest.mark.slow
@settings(max_examples=200)
@given(st.sampled_from(list(SAMPLES)), st.integers(0, 2000), st.integers(0, 2000), st.binary(max_size=4), st.booleans())
def test_no_damage_crashes_a_reader(name, start, length, junk, packed):
    data = gzip.compress(as_lines(name).encode(), mtime=0) if packed else as_lines(name).encode()
    start %= len(data)
    _survives(data[:start] + junk + data[start + length :])


def test_a_record_that_follows_half_a_line_is_kept(cli):
    log = claude_log(("Bash", {"command": "ls"}, "a.py"), ("Bash", {"command": "git reset --hard"}, ""))
    lines = log.read_text().splitlines()
    log.write_text("\n".join([*lines[:2], lines[2][:90] + lines[3], *lines[4:]]))
    reading = read_log(log)
    assert ([call.arguments["command"] for call in reading.traces[0].calls], len(reading.warnings)) == (
        ["ls", "git reset --hard"],
        1,
    )


def test_claude_codes_bookkeeping_is_passed_over(cli):
    claude_log(("Bash", {"command": "ls"}, "a.py"))
    write("sessions-index.json", {"version": 1, "entries": []})
    write("old.jsonl", {"type": "summary", "summary": "Mended it", "leafUuid": "u"})
    result = cli("audit", ".", "--fail-on", "critical")
    assert (result.code, "passed over 2" in result.err) == (0, True)


def test_langgraphs_streamed_values_are_one_run(cli):
    messages = [{"type": "human", "id": "h", "content": "Look."}]
    for key in "ab":
        messages.append({"type": "ai", "id": key, "content": "", "tool_calls": [{"id": key, "name": "ls", "args": {}}]})
        messages.append({"type": "tool", "id": key * 2, "content": "ok", "tool_call_id": key})
    log = write("values.jsonl", *({"messages": messages[:count]} for count in range(1, 6)), {"messages": messages[:3]})
    assert [len(trace.calls) for trace in read_log(log).traces] == [2, 1]
