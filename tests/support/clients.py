"""Players for `symexp serve`, which know only the text of its tools."""

import json
import re
import sys
from contextlib import asynccontextmanager
from pathlib import Path

from tests.support.commands import python_path
from tests.support.reader import Reader
from tests.support.search import next_query


def toolbox(*overrides, **options):
    """The server's tools in this process, without the protocol."""
    from symexp.cli.players import invite
    from symexp.core.protocols import Player
    from symexp.integrations.external import Session
    from symexp.integrations.mcp_tools import Toolbox

    invitation = invite(Player.MCP_CLIENT, overrides, None)
    return Toolbox(Session(invitation.assignments, invitation.options.folder, **options))


@asynccontextmanager
async def connected(configuration, cwd=None, mode="auto", path=None):
    """A real client, and the server that it starts. The time-out only makes a hang fail the test."""
    import anyio
    from mcp import Client, StdioServerParameters, stdio_client

    server = StdioServerParameters(
        **configuration, env={"PYTHONPATH": python_path() if path is None else path}, cwd=cwd
    )
    with anyio.fail_after(180), Path("server.err").open("a") as errors:
        async with Client(stdio_client(server, errors), mode=mode) as client:
            yield client


def serving(*overrides):
    return {"command": sys.executable, "args": ["-m", "symexp", "serve", *overrides]}


def pasted_configuration(text):
    return json.loads(re.search(r"^\{\n.*?^\}", text, re.M | re.S)[0])["mcpServers"]["symexp"]


def next_call(texts):
    """From the answer to start_episode, and those since."""
    opening, _, seen = texts[0].partition("Play with the tool ")
    if seen.startswith("move"):
        turns = re.split(r"\n(?=Step \d)", "\n".join([seen, *texts[1:]]))[1:]
        return "move", {"direction": Reader(opening, turns).best_move()}
    messages = [{"role": "system", "content": opening}, {"role": "user", "content": "\n".join([seen, *texts[1:]])}]
    return "query", {"query": str(next_query(messages))}


def play_through(tools):
    texts = [tools.call("start_episode", {})]
    while "The episode is over" not in texts[-1]:
        texts.append(tools.call(*next_call(texts)))
    return texts
