"""Writes the gate's log: a line for each message about tools, with secrets masked."""

import json
import os
import secrets
from datetime import UTC, datetime
from pathlib import Path

from symexp.audit.formats.mcp_jsonrpc import GATE_LOG_KEY, GATE_LOG_VERSION
from symexp.audit.json_values import Record
from symexp.core.errors import StorageError
from symexp.io.secrets import Masker
from symexp.io.terminal import tell


def state_folder() -> Path:
    """Returns the folder for logs. It is not the working one, since a client starts the gate or hook anywhere."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state", "symexp")


def append_line(path: Path, fields: Record) -> None:
    """Adds a line of JSON to a file that only its owner can read. It is one write, since hooks run side by side."""
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as file:
        file.write(json.dumps(fields).encode() + b"\n")


class GateLog:
    """One file for each session, which only its owner can read."""

    def __init__(self, folder: Path, masker: Masker) -> None:
        self.path = folder / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(4)}.jsonl"
        self.has_failed = False
        self._masker = masker
        with StorageError.guard(self.path):
            folder.mkdir(parents=True, exist_ok=True)
            self.path.touch(mode=0o600, exist_ok=False)
        self._append({})

    def write(self, message: Record, **notes: object) -> None:
        self._append({**notes, "message": self._masker.data(message)})

    def _append(self, fields: Record) -> None:
        line = {GATE_LOG_KEY: GATE_LOG_VERSION, "time": datetime.now(UTC).isoformat(), **fields}
        try:
            append_line(self.path, line)
        except OSError as error:  # a write may have reached the server, so its result must still reach the client
            if not self.has_failed:
                tell(f"Error: {StorageError.at(self.path, error)} The gate goes on without its log.")
            self.has_failed = True
