"""The example server with a few more tools. It notes each call that reaches it: server.py DATABASE [http]"""

import json
import os
import socket
import sys
from pathlib import Path
from typing import Annotated

import anyio
import uvicorn
from mcp.server.mcpserver import Context
from mcp.types import ToolAnnotations
from pydantic import Field

from examples.shop_server import shop

database = Path(sys.argv[1])
server = shop(str(database))
READ_ONLY = ToolAnnotations(read_only_hint=True)


async def note_call(context, call_next):
    if context.method == "tools/call":
        token = context.request.headers.get("authorization") if context.request else os.environ.get("SHOP_TOKEN")
        with database.with_suffix(".calls").open("a") as file:
            print(json.dumps([context.params["name"], context.params.get("arguments"), token]), file=file)
    return await call_next(context)


server.middleware.append(note_call)


@server.tool(annotations=READ_ONLY)
def crash() -> str:
    os._exit(3)


@server.tool(annotations=READ_ONLY)
async def zork(order_id: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Order"})], context: Context) -> str:
    """Only its hint tells that it reads."""
    await context.report_progress(1, 2)
    return order_id


@server.tool()
def frobnicate(order_id: str) -> str:
    return "ok"


@server.tool(annotations=READ_ONLY)
async def get_nothing_slowly() -> str:
    await anyio.sleep_forever()


@server.resource("shop://hours")
def hours() -> str:
    return "9 to 5 ☕"


if len(sys.argv) > 2:
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
else:
    server.run()
