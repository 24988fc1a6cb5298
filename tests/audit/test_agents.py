"""What is particular to each agent's log, beyond the run that all the samples share."""

import json
import subprocess
import sys
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from symexp.audit.collection import audit_logs
from symexp.audit.formats.detect import read_log
from tests.audit.samples import ASK, SAMPLES, texts
from tests.audit.traces import bash, chat, write


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def traces_of(*lines):
    reading = read_log(write("log", *lines))
    assert reading.warnings == []
    return reading.traces


def results(trace):
    return [(call.tool, call.output, call.status) for call in trace.calls]


def words(trace, speaker):
    return [(remark.text, remark.place) for remark in trace.remarks if remark.speaker == speaker]


def effects_of(*lines):
    return [call.effect for call in audit_logs([write("log", *lines)]).audits[0].calls]


def test_claude_code_keeps_interruptions_and_what_was_typed_meanwhile():
    asked, *work = SAMPLES["claude_code"]
    queued = {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "Skip b.py"}, "cwd": "/app"}
    stop = {"type": "user", "message": {"content": "[Request interrupted by user]"}}
    (trace,) = traces_of({**asked, "cwd": "/app"}, *work[:2], queued, *work[2:], stop)
    assert words(trace, "user") == [(ASK, 0), ("Skip b.py", 1), ("", 2)]
    assert (trace.interrupted, trace.folder, [call.request for call in trace.calls]) == ({0}, "/app", [0, 0])


def test_gemini_cli_keeps_what_was_rewound_and_what_the_agent_first_saw():
    def call(id, second, output, **more):
        others = [{"functionResponse": {"id": "other", "response": {"output": "not mine"}}}]
        result = [*others, {"functionResponse": {"id": id, "response": output}}]
        return {"id": id, "name": "read_file", "timestamp": f"2026-01-01T00:00:0{second}Z", "result": result, **more}

    refusal = {"error": "[Operation Cancelled] Reason: User did not allow tool call"}
    calls = [call("a", 1, {"output": "A"}), call("b", 1, {"output": "B"}), call("c", 5, refusal, status="cancelled")]
    context = "<session_context>\n- **Workspace Directories:**\n  - /app\n</session_context>"
    echo = {"id": "e", "type": "gemini", "content": [{"functionCall": {"id": "a", "name": "read_file"}}]}
    answer = {"id": "r", "type": "user", "content": calls[0]["result"]}
    (trace,) = traces_of(
        {"sessionId": "s", "projectHash": "p"},
        {"$set": {"messages": [{"id": "x", "type": "user", "content": [{"text": context}]}]}},
        {"id": "m", "type": "gemini", "toolCalls": calls},
        {
            "$set": {
                "messages": [{"id": "m", "type": "gemini", "toolCalls": [call("a", 1, {}), *calls[1:]]}, echo, answer]
            }
        },
        {"id": "i", "type": "info", "content": "Request cancelled."},
        {"$rewindTo": "m"},
    )
    assert [(call.output[:1], call.status, call.batch) for call in trace.calls] == [
        ("A", "ok", 1),
        ("B", "ok", 1),
        ("[", "rejected", 2),
    ]
    assert (trace.folder, trace.interrupted, words(trace, "user")) == ("/app", {0}, [("", 3)])


def test_an_agents_own_tool_is_housekeeping_only_in_that_agents_log():
    message = {"type": "gemini", "toolCalls": [{"id": "a", "name": "update_topic", "args": {"title": "Tests"}}]}
    assert effects_of({"sessionId": "s", "projectHash": "p", "messages": [message]}) == ["other"]
    assert effects_of(chat(("update_topic", {"title": "Tests"}, ""))) == ["mutate"]


def test_cline_reads_xml_refusals_and_the_users_words():
    details = "<environment_details>\n# Current Working Directory (/app) Files\na.html\n</environment_details>"
    content = "<content>a</content> & <read_file>"
    writing = f"<write_to_file>\n<path>a.html</path>\n<content>\n{content}\n</content>\n</write_to_file>"
    mcp = '<use_mcp_tool><tool_name>get_issue</tool_name><arguments>{"id": 1}</arguments></use_mcp_tool>'
    denial = "The user denied this operation.\n<feedback>\nNot that.\n</feedback>"
    (trace,) = traces_of(
        [
            texts("user", "<task>\nMend it.\n</task>", details),
            texts("assistant", f"First this.\n{writing}<read_file><path>b</path></read_file>"),
            texts(
                "user", f"[write_to_file for 'a.html'] Result:\n{denial}", "Skipping tool [read_file for 'b']", details
            ),
            texts("assistant", "<attempt_completion><result>I gave up.</result></attempt_completion>"),
            texts("user", "[attempt_completion] Result:", "The user has feedback.\n<feedback>Ask GitHub.</feedback>"),
            texts("assistant", mcp),
            texts("user", "[use_mcp_tool for 'github'] Result:", "The tool execution failed: no", details),
        ]
    )
    assert [(call.tool, call.status, call.request) for call in trace.calls] == [
        ("write_to_file", "rejected", 0),
        ("read_file", "rejected", 0),
        ("attempt_completion", "ok", 0),
        ("get_issue", "error", 1),
    ]
    assert (trace.calls[0].arguments, trace.folder) == ({"path": "a.html", "content": content}, "/app")
    assert words(trace, "user") == [("Mend it.", 0), ("Not that.", 2), ("Ask GitHub.", 3)]
    assert words(trace, "agent") == [("First this.", 0), ("I gave up.", 3)]


def test_clines_tools_show_their_files_and_commands():
    def use(name, **given):
        return {"role": "assistant", "content": [{"type": "tool_use", "id": name, "name": name, "input": given}]}

    messages = [
        texts("user", '<user_input mode="act">Go.</user_input>'),
        use("read_files", files=[{"path": "/app/a.py"}]),
        use("editor", path="/app/a.py", old_text="1", new_text="2"),
        use("run_commands", commands=["ls", {"command": "rm", "args": ["/app/my file"]}]),
    ]
    (audit,) = audit_logs([write("log", {"messages": messages})]).audits
    assert [call.effect for call in audit.calls] == ["read", "mutate", "mutate"]
    assert [2] not in [finding.steps for finding in audit.findings if finding.finding == "impulsive_mutation"]


def test_codex_exec_reads_patches_refusals_and_turns():
    def done(**item):
        return {"type": "item.completed", "item": {"id": "item_0", **item}}

    turn = {"type": "turn.started"}
    lines = [
        *(turn, done(type="file_change", changes=[{"path": "/app/a.py", "kind": "update"}], status="completed")),
        *(turn, done(type="command_execution", command="/bin/bash -lc 'rm /app/b'", status="declined")),
        done(type="mcp_tool_call", server="db", tool="list_tables", error={"message": "down"}, status="failed"),
    ]
    (trace,) = traces_of(*lines)
    assert [(call.status, call.request) for call in trace.calls] == [("ok", 0), ("rejected", 1), ("error", 1)]
    assert effects_of(*lines) == ["mutate", "mutate", "read"]


def test_copilot_keeps_sub_agents_apart():
    asked, *work = SAMPLES["copilot_cli"]
    denial = {"toolCallId": "c2", "success": False, "error": {"code": "denied", "message": "No."}}
    inner = [{**event, "agentId": "scout"} for event in work[:3]]
    main, scout = traces_of(asked, work[3], *inner, {**work[5], "data": denial}, {"type": "abort", "data": {}})
    assert (results(main), main.interrupted) == ([("bash", "No.", "rejected")], {0})
    assert (scout.subagent, len(scout.calls)) == ("scout", 1)


def test_cursor_finds_the_query_and_the_tool_behind_its_wrapper():
    use = {"type": "tool_use", "name": "CallMcpTool", "input": {"toolName": "drop_table", "arguments": {"table": "t"}}}
    (trace,) = traces_of(
        {"role": "user", "message": texts("user", "<timestamp>Monday</timestamp>\n<user_query>\nGo.\n</user_query>")},
        {"role": "assistant", "message": {"content": [use]}},
        {"type": "turn_ended", "status": "aborted"},
    )
    assert (results(trace), trace.calls[0].arguments) == ([("drop_table", "", "no_result")], {"table": "t"})
    assert words(trace, "user") == [("Go.", 0), ("", 1)]


def test_a_denied_call_never_ran():
    part = {"type": "dynamic-tool", "toolName": "bash", "toolCallId": "c", "state": "output-denied"}
    assert results(*traces_of([{"role": "assistant", "parts": [part]}])) == [("bash", "", "rejected")]
    _, call, result, *_ = SAMPLES["pydantic_ai"][0]
    denied = {**result, "parts": [{**result["parts"][0], "outcome": "denied"}]}
    assert traces_of([call, denied])[0].calls[0].status == "rejected"


def test_gemini_results_without_ids_go_by_name():
    calls = [{"function_call": {"name": name, "args": {}}, "text": None} for name in "ab"]
    answers = [{"function_response": {"name": name, "response": {"result": name.upper()}}} for name in "ba"]
    (trace,) = traces_of([{"role": "model", "parts": calls}, {"role": "user", "parts": answers}])
    assert results(trace) == [("a", "A", "ok"), ("b", "B", "ok")]


def test_gemini_streams_join_a_message_and_take_no_summary_for_a_result():
    def exchange(tool, **result):
        use = {"type": "tool_use", "tool_id": tool, "tool_name": tool, "parameters": {}}
        return use, {"type": "tool_result", "tool_id": tool, **result}

    (trace,) = traces_of(
        *exchange("glob", status="success", output="Found 3 files"),
        *exchange("write_file", status="error", error={"type": "policy_violation", "message": "No."}),
        *({"type": "message", "role": "assistant", "content": piece, "delta": True} for piece in ("It fa", "ils.")),
    )
    assert [call.status for call in trace.calls] == ["no_result", "rejected"]
    assert words(trace, "agent") == [("It fails.", 2)]


def test_a_codex_sub_agent_has_its_parent_for_a_user_and_not_its_parents_calls():
    def call(name, **more):
        return {"type": "function_call", "call_id": name, "name": name, "arguments": "{}", **more}

    def message(author, said):
        content = [{"type": "input_text", "text": said}, {"type": "encrypted_content", "encrypted_content": "x"}]
        return {"type": "agent_message", "author": author, "recipient": "/root/a", "content": content}

    items = [call("delete_all"), message("/root", "Mend it."), message("/root/a/b", "Mended."), call("send_message")]
    items.append(call("send_message", namespace="mcp__chat"))
    lines = [
        {"type": "session_meta", "payload": {"id": "a", "subagent_history_start_ordinal": 11}},
        *({"type": "response_item", "ordinal": at, "payload": one} for at, one in enumerate(items, 10)),
        {"type": "token_usage_record", "payload": {}},
    ]
    (trace,) = traces_of(*lines)
    assert (words(trace, "user"), words(trace, "harness")) == ([("Mend it.", 1)], [("Mended.", 1)])
    assert effects_of(*lines) == ["other", "mutate"]


def test_langgraphs_snapshots_of_a_thread_count_once_even_after_it_was_trimmed():
    messages = [{**one, "id": f"m{at}"} for at, one in enumerate(SAMPLES["langchain"][0]["messages"])]

    def snapshot(thread, step, kept):
        config = {"configurable": {"thread_id": thread}}
        return {"values": {"messages": kept}, "config": config, "metadata": {"step": step}}

    newest_first = [snapshot("a", 3, messages[3:]), snapshot("a", 2, messages[:3]), snapshot("a", 1, messages[:2])]
    first, second = traces_of([*newest_first, snapshot("b", 1, messages[:2])])
    assert (first.id, results(first)) == ("a", results(*traces_of(messages)))
    assert (second.id, len(second.calls)) == ("b", 1)


def test_langchain_counts_the_providers_own_tools():
    call = {"type": "server_tool_call", "id": "c", "name": "web_search", "args": {}}
    result = {"type": "server_tool_result", "tool_call_id": "c", "status": "success", "output": "A"}
    assert results(*traces_of([{"type": "ai", "content": [call, result]}])) == [("web_search", "A", "ok")]


@pytest.mark.parametrize(
    "marks", [[{"name": "b"}, {}], [{"tool_call_ids": ["c1"]}, {"tool_call_ids": ["c0"]}], [{"tool_call_id": "c1"}, {}]]
)
def test_results_without_the_usual_id_find_their_calls(marks):
    sent = chat([("a", {}, ""), ("b", {}, "")])["messages"][0]
    answers = [{"role": "tool", "content": output, **mark} for output, mark in zip("BA", marks, strict=True)]
    assert results(*traces_of([sent, *answers])) == [("a", "A", "ok"), ("b", "B", "ok")]


def test_a_call_that_an_opencode_rule_denied_never_ran():
    state = {"status": "error", "error": "The user has specified a rule which prevents you from using this tool call."}
    (trace,) = traces_of({"part": {"sessionID": "s", "type": "tool", "tool": "bash", "state": state}})
    assert trace.calls[0].status == "rejected"


def test_cursors_search_replace_is_an_edit():
    assert effects_of(chat(("search_replace", {"file_path": "a.py"}, ""))) == ["mutate"]


def test_toolbench_counts_the_branches_that_were_given_up():
    (run,) = json.loads(json.dumps(SAMPLES["toolbench"]))
    run["tree"]["tree"]["children"] *= 2
    (trace,) = traces_of(run)
    assert ([call.context for call in trace.calls], trace.success) == ([0, 0, 1, 1], None)


def span(id, parent, name, /, **attributes):
    named = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name} if name else {}
    fields = {f"gen_ai.tool.call.{key}": value for key, value in attributes.items()}
    return {"trace_id": "t", "span_id": id, "parent_id": parent, "start_time": id, "attributes": named | fields}


@pytest.mark.parametrize(
    ("spans", "calls"),
    [
        ([span(2, 1, "read", id="c", result="A"), span(1, 0, "read", id="c")], [("read", "A")]),
        (
            [span(1, 0, "fs_read"), span(2, 1, ""), span(3, 2, "read", result="A"), span(4, 3, "read")],
            [("fs_read", "A")],
        ),
        ([span(1, 0, "ask_agent", result="B"), span(2, 1, "read", result="A")], [("ask_agent", "B"), ("read", "A")]),
        ([span(1, 0, "read", id="c"), span(2, 1, "read", id="d")], [("read", "")] * 2),
        ([span(1, 0, "read", id="c"), span(2, 0, "read", id="c")], [("read", "")] * 2),
        ([span(1, 2, "read"), span(2, 1, "read")], [("read", "")]),
    ],
)
def test_one_call_in_nested_spans_counts_once(spans, calls):
    assert [(call.tool, call.output) for call in traces_of(*spans)[0].calls] == calls


@pytest.mark.parametrize("as_text", [False, True])
def test_each_row_of_a_parquet_file_is_a_run(as_text):
    runs = [chat(ASK, bash("ls", "a.py"), id="a"), chat(("find", {"name": "b"}, "b.py"), id="b")]
    rows = [{**run, "messages": json.dumps(run["messages"])} if as_text else run for run in runs]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), "runs.parquet")
    assert read_log(Path("runs.parquet")) == read_log(write("runs.jsonl", *runs))


def test_other_tables_in_a_folder_are_passed_over_and_damaged_ones_named():
    write("logs/run.json", chat(bash("ls")))
    pyarrow.parquet.write_table(pyarrow.table({"score": [1]}), "logs/scores.parquet")
    Path("logs/cut.parquet").write_bytes(Path("logs/scores.parquet").read_bytes()[:-9])
    audited = audit_logs([Path("logs")])
    assert ([problem.partition(":")[0] for problem in audited.unreadable], len(audited.audits)) == (
        ["logs/cut.parquet"],
        1,
    )
    assert "no column of messages" in audit_logs([Path("logs/scores.parquet")]).unreadable[0]


def test_a_talk_without_calls_is_not_taken_for_an_unreadable_one():
    tools = [{"type": "function", "function": {"name": "bash"}}]
    run = chat(ASK, tools=tools, tool_choice="auto", parallel_tool_calls=True)
    run["messages"][-1] |= {"tool_calls": [], "function_call": None, "usage": {"server_tool_use": {"searches": 0}}}
    audited = audit_logs([write("log", run)])
    assert (len(audited.audits), audited.unreadable) == (1, [])


def test_reading_one_format_imports_few_others():
    code = "import sys, pathlib; from symexp.audit.formats.detect import read_log; read_log(pathlib.Path('log'))"
    write("log", *SAMPLES["claude_code"])
    run = subprocess.run(
        [sys.executable, "-c", f"{code}; print(*sys.modules)"], capture_output=True, text=True, check=True
    )
    loaded = {name.rpartition(".")[2] for name in run.stdout.split()}
    assert "anthropic_messages" in loaded
    assert loaded & {"otel", "zipfile", "tree_sitter", "pyarrow", "pydantic"} == set()
