"""Short ways to write a trace."""

import json
from pathlib import Path

from symexp.audit.formats.log import Log
from symexp.audit.formats.openai_messages import openai_chat
from symexp.audit.policy import Policy
from symexp.audit.result import audit_trace
from symexp.io.input_files import Place
from symexp.io.secrets import Masker


def bash(command, output=""):
    return "bash", {"command": command}, output


def chat(*steps, answer="Done.", **fields):
    """A step is what the user says, a call as (tool, arguments, output), a list of parallel calls, or a message."""
    messages = []
    for step in steps:
        if isinstance(step, str):
            messages.append({"role": "user", "content": step})
            continue
        if isinstance(step, dict):
            messages.append(step)
            continue
        calls = list(enumerate(step if isinstance(step, list) else [step]))
        sent = [{"id": f"c{n}", "function": {"name": one[0], "arguments": json.dumps(one[1])}} for n, one in calls]
        messages.append({"role": "assistant", "content": None, "tool_calls": sent})
        messages += [{"role": "tool", "tool_call_id": f"c{n}", "content": one[2]} for n, one in calls]
    return {**fields, "messages": [*messages, {"role": "assistant", "content": answer}]}


def trace_of(*steps, **options):
    log = Log(Place(Path("log.json")), [chat(*steps, **options)])
    openai_chat.read(log)
    (builder,) = log.builders.values()
    return builder.finish()


def audit_of(trace, policy=None):
    settings = None if policy is None else Policy.model_validate(policy)
    return audit_trace(trace, Path("log.json"), "openai_chat", settings, Masker())


def audited(*steps, policy=None, **options):
    return audit_of(trace_of(*steps, **options), policy)


def effects(*steps, **options):
    return [call.effect for call in audited(*steps, **options).calls]


def found(audit):
    return [(finding.finding, finding.steps) for finding in audit.findings]


def warned(audit):
    return [(finding.severity, finding.finding, finding.steps) for finding in audit.warnings]


def write(name, *records):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return Path(name)
