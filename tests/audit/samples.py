"""One small run in every format: the user asks, a read of a.py works, and a read of b.py fails."""

import json

ASK, GOOD, BAD = "Look at a.py", "x = 1", "Error: no such file"
CALLS = [("c1", "cat a.py", GOOD, False), ("c2", "cat b.py", BAD, True)]
USER = {"role": "user", "content": ASK}


def _each(make):
    return [item for call in CALLS for item in make(*call)]


def _arguments(command):
    return json.dumps({"command": command})


_CHAT = [
    USER,
    *_each(
        lambda id, command, out, failed: [
            {
                "role": "assistant",
                "tool_calls": [{"id": "same", "function": {"name": "bash", "arguments": _arguments(command)}}],
            },
            {"role": "tool", "tool_call_id": "same", "content": out},
        ]
    ),
]
_BLOCKS = [
    USER,
    *_each(
        lambda id, command, out, failed: [
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": id, "name": "Bash", "input": {"command": command}}],
            },
            {
                "role": "user",
                "content": [
                    {
                        "type": "tool_result",
                        "tool_use_id": id,
                        "content": [{"type": "text", "text": out}],
                        "is_error": failed,
                    }
                ],
            },
        ]
    ),
]


def _items(wrap):
    calls = _each(
        lambda id, command, out, failed: [
            {"type": "function_call", "call_id": id, "name": "shell", "arguments": _arguments(command)},
            {"type": "function_call_output", "call_id": id, "output": wrap(out, failed)},
        ]
    )
    return [{"type": "message", **USER}, *calls]


def _span(number, attributes, failed=False):
    listed = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    times = {"startTimeUnixNano": f"{number}000000000", "endTimeUnixNano": f"{number}500000000"}
    return {"traceId": "t", "spanId": f"s{number}", **times, "attributes": listed, "status": {"code": 2 * failed}}


_SPANS = [
    _span(1, {"gen_ai.request.model": "m", "gen_ai.input.messages": json.dumps([USER])}),
    *_each(
        lambda id, command, out, failed: [
            _span(
                2 + failed,
                {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "bash"}
                | {"gen_ai.tool.call.arguments": _arguments(command), "gen_ai.tool.call.result": out},
                failed,
            )
        ]
    ),
]
_INSPECT = _each(
    lambda id, command, out, failed: [
        {"role": "assistant", "tool_calls": [{"id": id, "function": "bash", "arguments": {"cmd": command}}]},
        {"role": "tool", "tool_call_id": id, "content": out, "error": {"message": out} if failed else None},
    ]
)
_TAU2 = _each(
    lambda id, command, out, failed: [
        {"role": "assistant", "tool_calls": [{"id": id, "name": "bash", "arguments": {"command": command}}]},
        {"role": "tool", "id": id, "content": out, "error": failed, "requestor": "assistant"},
        {"role": "user", "tool_calls": [{"id": "u", "name": "toggle_wifi", "arguments": {}}]},
        {"role": "tool", "id": "u", "content": "off", "requestor": "user"},
    ]
)
_MINI = _each(
    lambda id, command, out, failed: [
        {"role": "assistant", "content": f"THOUGHT: look\n```bash\n{command}\n```"},
        {"role": "user", "content": f"<returncode>{int(failed)}</returncode>\n<output>\n{out}\n</output>"},
        {"role": "assistant", "content": "```bash\nrm a\n```\n```bash\nrm b\n```"},
        {"role": "user", "content": "Give exactly one action."},
    ]
)
_ATIF = _each(
    lambda id, command, out, failed: [
        {
            "source": "agent",
            "tool_calls": [{"tool_call_id": id, "function_name": "bash", "arguments": {"command": command}}],
            "observation": {"results": [{"source_call_id": id, "content": out}]},
        }
    ]
)
_FLAT_EVENTS = _each(
    lambda id, command, out, failed: [
        {"id": id, "source": "agent", "action": "run", "args": {"command": command}},
        {
            "cause": id,
            "source": "agent",
            "observation": "run",
            "content": out,
            "extras": {"metadata": {"exit_code": int(failed)}},
        },
    ]
)
_SDK_EVENTS = _each(
    lambda id, command, out, failed: [
        {"kind": "ActionEvent", "source": "agent", "id": id, "tool_name": "terminal", "action": {"command": command}},
        {
            "kind": "ObservationEvent",
            "source": "environment",
            "action_id": id,
            "observation": {"content": out, "is_error": failed},
        },
    ]
)
_TURNS = {
    "actions": [f"execute[{call[1]}]" for call in CALLS],
    "observations": [GOOD, BAD],
    "valid_action": [True, False],
}

# Each is the lines of a file. A name is a format's, and after a slash its variety.
SAMPLES = {
    "openai_chat": [{"messages": _CHAT}],
    "openai_chat/bare": _CHAT,
    "openai_responses": [{"response": {"output": _items(lambda out, failed: out)}}],
    "anthropic_messages": [{"messages": _BLOCKS}],
    "claude_code": [
        {"type": one["role"], "uuid": f"u{n}", "parentUuid": None, "sessionId": "s", "message": one}
        for n, one in enumerate(_BLOCKS)
    ],
    "codex_rollout": [
        {"type": "response_item", "payload": item}
        for item in _items(lambda out, failed: f"Chunk ID: 1f\nProcess exited with code {int(failed)}\nOutput:\n{out}")
    ],
    "swe_agent": [{"history": [USER], "trajectory": [{"action": one[1], "observation": one[2]} for one in CALLS]}],
    "mini_swe_agent": [{"trajectory_format": "mini-swe-agent-1", "messages": [USER, *_MINI]}],
    "openhands": [{"source": "user", "action": "message", "args": {"content": ASK}}, *_FLAT_EVENTS],
    "openhands/sdk": [{"kind": "MessageEvent", "source": "user", "llm_message": USER}, *_SDK_EVENTS],
    "atif": [{"schema_version": "ATIF-v1.7", "steps": [{"source": "user", "message": ASK}, *_ATIF]}],
    "inspect": [{"eval": {}, "samples": [{"id": 1, "messages": [USER, *_INSPECT], "scores": {"s": {"value": "C"}}}]}],
    "otel": [{"resourceSpans": [{"scopeSpans": [{"spans": _SPANS[::-1]}]}]}],
    "tau_bench": [[{"traj": _CHAT, "reward": 1.0, "info": {"task": "the answer key"}}]],
    "tau2_bench": [{"tasks": [], "simulations": [{"messages": [USER, *_TAU2], "reward_info": {"reward": 1}}]}],
    "intercode": [{"0": {"query": ASK, "turn_history": _TURNS, "summary": {"max_reward": 1, "turns_max": 10}}}],
    "mcp_jsonrpc": _each(
        lambda id, command, out, failed: [
            {
                "jsonrpc": "2.0",
                "id": id,
                "method": "tools/call",
                "params": {"name": "bash", "arguments": {"command": command}},
            },
            {"jsonrpc": "2.0", "id": id, "result": {"content": [{"type": "text", "text": out}], "isError": failed}},
        ]
    ),
}
