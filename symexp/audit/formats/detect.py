"""Chooses a log's reader by its content."""

from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple, cast

from symexp.audit.formats import results
from symexp.audit.formats.builder import NOT_EXTRACTED, holds_calls
from symexp.audit.formats.log import MESSAGE_KEYS, Log, LogFormat, NotALog, open_log
from symexp.audit.trace import Trace
from symexp.io.terminal import some_of

# The module of this package that defines each format, under the format's name. They are imported in turn, and those
# that a hook reads come first. A format also comes before those that it wraps.
READERS = {
    "claude_code": "anthropic_messages",
    "codex_rollout": "codex",
    "gemini_cli": "gemini",
    "qwen_code": "gemini",
    "inspect": "benchmarks",
    "atif": "benchmarks",
    "mini_swe_agent": "swe_agents",
    "swe_agent": "swe_agents",
    "tau2_bench": "benchmarks",
    "tau_bench": "benchmarks",
    "intercode": "benchmarks",
    "toolbench": "benchmarks",
    "codex_exec": "codex",
    "gemini_stream": "gemini",
    "copilot_cli": "coding_agents",
    "opencode": "coding_agents",
    "cursor": "anthropic_messages",
    "openhands": "swe_agents",
    "otel": "otel",
    "langchain": "frameworks",
    "openai_responses": "openai_messages",
    "pydantic_ai": "frameworks",
    "bedrock": "frameworks",
    "gemini": "gemini",
    "vercel_ai": "frameworks",
    "cline": "coding_agents",
    "anthropic_messages": "anthropic_messages",
    "sharegpt": "openai_messages",
    "openai_chat": "openai_messages",
    "mcp_jsonrpc": "mcp_jsonrpc",
}
# A line with one of these holds a whole run.
_RUN_KEYS = (*MESSAGE_KEYS, "traj", "steps", "samples", "simulations", "responses_create_params", "tree")
_SIDE_BY_SIDE = ("claude_code", "qwen_code", "copilot_cli")  # an agent and its sub-agents share a file
CUT_BEFORE_CALLS = "the log is cut off before the first call. Copy the file again."
# Claude Code keeps these files, and files of only such records, among its sessions.
_SIDE_FILES = ("sessions-index.json", ".meta.json")
_BOOKKEEPING = ("summary", "file-history-snapshot", "queue-operation")


class LogReading(NamedTuple):
    format: str
    traces: list[Trace]
    warnings: list[str]


def read_log(path: Path) -> LogReading:
    """Returns a file's format, traces and warnings, or raises a `UsageError` that says why it cannot be read."""
    if results.is_episodes_file(path):
        return LogReading(results.FORMAT, list(results.read_episodes(path)), [])
    log = open_log(path)
    for name in READERS:
        if (reader := _reader(name)).matches(log):
            reader.read(log)
            return LogReading(name, _finished_traces(log, name), _warnings(log))
    if log.cut_off:
        raise log.place.error("it is cut off before its format shows. Copy the file again.")
    if path.name.endswith(_SIDE_FILES) or (log.records and all(one.get("type") in _BOOKKEEPING for one in log.records)):
        raise NotALog(f"{log.place}: this is an agent's bookkeeping, and holds no session. Give the folder instead.")
    cause = "" if log.records else ", and is not plain JSON objects or JSON Lines"
    raise log.place.error(f"it is in no known format of log{cause}. symexp's repository lists them in docs/audit.md.")


@cache
def _reader(name: str) -> LogFormat:
    module = import_module(f"{__package__}.{READERS[name]}")
    return cast(LogFormat, getattr(module, name))


def _finished_traces(log: Log, name: str) -> list[Trace]:
    """Marks the traces that are cut off, and those whose calls the reader may have missed."""
    traces = [builder.finish() for builder in log.builders.values()]
    if not traces:
        raise log.place.error(f"it is in the {name} format, but holds no run.")
    if not any(trace.calls or trace.problem for trace in traces):
        if holds_calls(log.records):
            for trace in traces:
                trace.problem = NOT_EXTRACTED
        elif log.broken_lines:
            lines = some_of(list(map(str, log.broken_lines)))
            traces[-1].problem = f"no call was found, but these lines are not JSON: {lines}. Mend them."
    ends_on_a_whole_run = log.lists or any(key in one for one in log.records[-1:] for key in _RUN_KEYS)
    if log.cut_off and (log.ends_in_part or not ends_on_a_whole_run):
        for trace in traces if name in _SIDE_BY_SIDE else traces[-1:]:
            trace.cut_off = True
            if not trace.calls:
                trace.problem = CUT_BEFORE_CALLS
    return traces


def _warnings(log: Log) -> list[str]:
    warnings = ["it is cut off, and was read up to there."] if log.cut_off else []
    if log.broken_lines:
        warnings.append(f"skipped lines that are not JSON: {some_of(list(map(str, log.broken_lines)))}.")
    if kinds := +log.unknown_kinds:
        named = [f"{kind[:40] or '(no type)'} ×{times}" for kind, times in kinds.most_common()]
        warnings.append(f"skipped {kinds.total()} of its records, of unknown type: {some_of(named)}.")
    return [f"{log.place}: {warning}" for warning in warnings]
