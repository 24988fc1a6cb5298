"""Applies the policy to MCP messages about tools, and logs them."""

from typing import NamedTuple

from symexp.audit.effects.parts import Effect
from symexp.audit.effects.tools import DRY_RUN_KEYS, Classifier
from symexp.audit.formats.mcp_jsonrpc import outcome, read_only_hint, task_id
from symexp.audit.gate.log import GateLog
from symexp.audit.guard import Guard
from symexp.audit.json_values import Record, items, record, records, word
from symexp.audit.policy import Policy
from symexp.audit.trace import Call, CallStatus
from symexp.core.tools import JUSTIFICATION, JUSTIFICATION_SCHEMA, probe_note
from symexp.io.terminal import tell


class DueProbe(NamedTuple):
    call: Call
    result: Record
    """The mutation's, to which the probe's answer is added."""


class Referee:
    def __init__(self, policy: Policy, log: GateLog) -> None:
        self._policy, self._log = policy, log
        self._guard = Guard(policy)
        self._tools: dict[str, Record] = {}
        """As the server last listed them."""
        self._running: dict[object, Call] = {}
        self._tasks: dict[str, tuple[object, Call]] = {}
        """The calls that were answered with a handle, each with the id of its request."""

    def see_listing(self, response: Record) -> None:
        """Under the rule `justify` it adds an argument to the tools that may mutate, in place."""
        tools = records(record(response, "result").get("tools"))
        self._tools |= {word(tool.get("name")): tool for tool in tools}
        brief = [{"name": tool.get("name"), "annotations": record(tool, "annotations")} for tool in tools]
        self._log.write({"jsonrpc": "2.0", "id": response.get("id"), "result": {"tools": brief}})
        for tool in tools if self._policy.rules.justify else ():
            schema, hint = record(tool, "inputSchema"), read_only_hint(tool)
            (part,) = Classifier(self._policy).parts(Call(word(tool.get("name")), {}, read_only=hint))
            takes_code = not {"query", "sql", "command"}.isdisjoint(record(schema, "properties"))
            if part.effect in (Effect.MUTATE, Effect.UNKNOWN) or (takes_code and not hint):
                schema["properties"] = {**record(schema, "properties"), JUSTIFICATION: JUSTIFICATION_SCHEMA}

    def forget_listing(self) -> None:
        self._tools.clear()

    def refusal(self, request: Record) -> Record | None:
        """Returns the response to a call that may not run. One that may loses the gate's own argument, in place."""
        self.abandon(request["id"])
        call = self._call(request)
        refusal = self._guard.before(call)
        self._log.write(request, **({"breaks_rule": refusal.rule} if refusal else {}))
        if refusal and not self._policy.gate.log_only:
            call.status = CallStatus.REJECTED
            self._guard.after(call)
            result = {"content": [{"type": "text", "text": refusal.message}], "isError": True, "resultType": "complete"}
            response = {"jsonrpc": "2.0", "id": request["id"], "result": result}
            self._log.write(response)
            return response
        if refusal:
            tell(f"symexp gate would have refused {call.tool[:100]} ({refusal.rule}).")
        self._running[request["id"]] = call
        record(request, "params", "arguments").pop(JUSTIFICATION, None)
        return None

    def see_result(self, response: Record) -> DueProbe | None:
        call = self._running.pop(response["id"], None)
        if call and (task := task_id(response)):
            self._tasks[task] = response["id"], call
            return None
        return self._finish(call, response)

    def see_task(self, task: str, answer: Record) -> DueProbe | None:
        """`answer` has the task's result, its error, or only its status. The log gets it as the call's own response."""
        ending = {key: answer[key] for key in ("result", "error") if answer.get(key) is not None}
        if task not in self._tasks or not (ending or answer.get("status") in ("failed", "cancelled")):
            return None
        request_id, call = self._tasks.pop(task)
        if not ending:
            self._guard.after(call)
            return None
        return self._finish(call, {"jsonrpc": "2.0", "id": request_id, **ending})

    def see_probe(self, probe: DueProbe, request: Record, answer: Record) -> None:
        """Adds the probe's answer to the mutation's result, in place."""
        self._log.write(request, probe=True)
        self._guard.before(probe.call)
        self._finish(probe.call, answer)
        said = probe_note(probe.call.tool, probe.call.output, failed=probe.call.status is not CallStatus.OK)
        probe.result["content"] = [*items(probe.result.get("content")), {"type": "text", "text": said}]

    def abandon(self, request_id: object) -> None:
        """A cancelled call may have run all the same."""
        if call := self._running.pop(request_id, None):
            self._guard.after(call)

    def _finish(self, call: Call | None, response: Record) -> DueProbe | None:
        self._log.write(response)
        if call is None:
            return None
        call.output, call.status = outcome(response)
        probe = self._guard.after(call)
        return DueProbe(probe, record(response, "result")) if probe else None

    def _call(self, request: Record) -> Call:
        name, given = word(record(request, "params").get("name")), record(request, "params", "arguments")
        declared = record(self._tools, name, "inputSchema", "properties")
        # A tool that has no dry run ignores the request for one, and writes.
        heeded = {key: given[key] for key in given if key not in DRY_RUN_KEYS or key in declared}
        return Call(name, heeded, read_only=read_only_hint(record(self._tools, name)))
