"""`symexp serve`. Standard output carries the protocol, so all else goes to standard error."""

import json
import signal
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from symexp.cli.players import ExternalSession, invite
from symexp.config.composer import quoted
from symexp.core.protocols import Player
from symexp.core.settings import BUILT_IN
from symexp.integrations.external import Session
from symexp.integrations.mcp_tools import CLIENT_PROMPT, Toolbox
from symexp.io.terminal import counted, printable, tell
from symexp.store.index import Index


def serve(overrides: Sequence[str], config_dir: Path | None, *, repeat_graphs: bool = False) -> int:
    invitation = invite(Player.MCP_CLIENT, overrides, config_dir)
    if invitation.options.dry_run or sys.stdin.isatty():  # at a terminal there is no client to serve
        print(printable("\n".join(_instructions(invitation, overrides, config_dir, repeat_graphs))))
        return 0

    import anyio

    from symexp.integrations.mcp_server import serve_tools

    folder = invitation.options.folder
    session = Session(invitation.assignments, folder, repeat_graphs=repeat_graphs)
    tell(f"symexp serve has {counted(session.left, 'episode')} for {invitation.player.name}. Results: {folder.path}")
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # every move is on disk, and the SDK's read cannot be interrupted
    anyio.run(serve_tools, Toolbox(session))
    return 0


def _instructions(
    invitation: ExternalSession, overrides: Sequence[str], config_dir: Path | None, repeat_graphs: bool
) -> Iterator[str]:
    """A client starts the server in any folder, so paths are absolute, and -P imports nothing from there."""
    assignments, folder = invitation.assignments, invitation.options.folder
    stored = Index(folder)
    files = [file if file.startswith(BUILT_IN) else Path(file).expanduser().absolute() for file in invitation.map_files]
    paths: dict[str, Sequence[object]] = {"out": [folder.path], **({"env.path": files} if files else {})}
    kept = [line for line in overrides if line.partition("=")[0].lstrip("+") not in (*paths, "dry_run")]
    absolute = [f"{key}={','.join(quoted(str(path)) for path in values)}" for key, values in paths.items()]
    arguments = ["-P", "-m", "symexp", "serve", *kept, *absolute]
    if config_dir:
        arguments += ["--config-dir", str(config_dir.absolute())]
    if repeat_graphs:
        arguments.append("--repeat-graphs")
    done = sum(assignment.episode_id in stored for assignment in assignments)
    yield f"{counted(len(assignments), 'episode')} for {invitation.player.name}, of which {done:,} are done."
    yield "\nAdd this to your MCP client's configuration:\n"
    yield json.dumps({"mcpServers": {"symexp": {"command": sys.executable, "args": arguments}}}, indent=2)
    yield f"\nThen give the client this prompt:\n\n{CLIENT_PROMPT}"
    graphs = Counter(one.graph for one in assignments if one.episode_id not in stored and one.graph)
    if not repeat_graphs and (conversations := max(graphs.values(), default=1)) > 1:
        yield (
            f"\nThis takes {conversations} conversations, since some episodes share a task graph, which a client would "
            "remember. After each, restart the client and give the same prompt in a new conversation."
        )
