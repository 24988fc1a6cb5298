"""`symexp gate`. Standard output carries the protocol, so all else goes to standard error."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from symexp.audit.gate.log import GateLog, state_folder
from symexp.audit.policy import Policy
from symexp.core.errors import UsageError
from symexp.io.secrets import Masker
from symexp.io.terminal import tell


def gate(command: Sequence[str], policy_file: Path | None) -> int:
    policy = Policy.load(policy_file)

    import anyio

    from symexp.audit.gate.proxy import Proxy
    from symexp.audit.gate.referee import Referee
    from symexp.audit.gate.upstream import is_url

    if is_url(command) and len(command) > 1:
        raise UsageError("a server's URL takes no arguments. Put the gate's own options before --.")
    if not is_url(command) and not shutil.which(command[0]):
        raise UsageError(
            f"there is no program {Masker().text(command[0])!r}. Give its full path, and each argument apart."
        )
    token = os.environ.get(policy.gate.token_env or "", "").strip() or None
    if policy.gate.token_env and not token:
        raise UsageError("the variable that gate.token_env names is not set. Set it in the client's configuration.")
    folder = state_folder() / "gate"
    if policy_file and policy.gate.log_folder:
        folder = policy_file.expanduser().parent / Path(policy.gate.log_folder).expanduser()
    log = GateLog(folder, Masker([token or ""]))
    tell(f"symexp gate {'refuses nothing, and logs' if policy.gate.log_only else 'logs'} to {log.path}")
    proxy = Proxy(Referee(policy, log), command, token)
    anyio.run(proxy.run)
    return 1 if proxy.failure or log.has_failed else 0
