"""A model on the mock provider that plays as the careful agent does."""

import json

from symexp.core.tool_task import CALLS_LEFT
from symexp.tasks.ops.agents import Careful, playbook_for
from tests.support.server import Say


def careful_call(texts):
    """From the opening and the results since."""
    opening, *results = (text.rpartition(CALLS_LEFT)[0] for text in texts)
    agent = Careful()
    first = agent.begin(playbook_for(opening[opening.index("Request: ") :]))
    return [first, *map(agent.go_on, results)][-1]


def careful_model(call):
    """It calls a tool if it is offered any, and else answers in a code block."""
    chosen = careful_call([message["content"] for message in call.as_told if message["role"] == "user"])
    if call.body.get("tools"):
        return Say(None, calls=[(chosen.name, chosen.arguments)])
    return Say(f"Next:\n```json\n{json.dumps({'tool': chosen.name, 'arguments': chosen.arguments})}\n```")
