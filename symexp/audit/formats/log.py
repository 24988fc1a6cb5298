"""Opens a log file as JSON records, however it was saved, and as far as it goes."""

import io
import re
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import jiter

from symexp.audit.formats.builder import TraceBuilder
from symexp.audit.json_values import MOST_NESTING, Record, TooDeep, embedded, parse, record, records, succeeded
from symexp.core.errors import UsageError
from symexp.io.input_files import MIB, MOST_BYTES, Place, decode, read_bytes

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".log", ".eval", ".gz", ".parquet")
_JSON_LINE = re.compile(r'^\ufeff?[ \t]*\[?\{".*\}\]?[ \t\r]*$', re.MULTILINE)
MESSAGE_KEYS = ("messages", "conversations", "conversation", "contents", "trajectory", "history")
_STATE_KEYS = ("values", "channel_values")  # LangGraph's snapshots and checkpoints
_INSPECT_MEMBER = re.compile(r"header\.json|_journal/start\.json|samples/.*\.json")
_TOO_LARGE = f"it unpacks to more than the limit of {MOST_BYTES // MIB} MiB. Split it."
_ROWS_AT_ONCE = 16
Conversation = tuple[Record, list[Record]]
"""The object that holds a list of messages, which is empty for a bare list, and the messages."""


class NotALog(UsageError):
    """A sound file of another kind, which a folder of logs may well hold."""


@dataclass
class Log:
    """A file's records, and the traces that a reader builds from them."""

    place: Place
    records: list[Record] = field(default_factory=list)
    """The lines of JSON Lines, the items of a list, or the one document."""
    text: str = ""
    lists: list[list[Record]] = field(default_factory=list)
    """The same records by line, where each line is a list."""
    cut_off: bool = False
    ends_in_part: bool = False
    """The last record is itself cut off. A line that is cut off is dropped instead."""
    broken_lines: list[int] = field(default_factory=list)
    unknown_kinds: Counter[str] = field(default_factory=Counter)
    builders: dict[object, TraceBuilder] = field(default_factory=dict)

    def any_has(self, *keys: str) -> bool:
        first, wanted = keys[0], set(keys)
        return any(first in one and one.keys() >= wanted for one in self.records)

    def bare_runs(self) -> list[list[Record]]:
        """Returns the records by run, for formats in which a run is only a list of its events."""
        return self.lists or [self.records]

    @cached_property
    def conversations(self) -> list[Conversation]:
        wrapped = [(one, messages) for one in self.records if (messages := _messages_in(one)) is not None]
        return wrapped or [({}, messages) for messages in self.bare_runs()]

    @cached_property
    def messages(self) -> list[Record]:
        return [message for _, messages in self.conversations for message in messages]

    @cached_property
    def marks(self) -> set[str]:
        """What tells formats apart: the keys of the messages and their parts, and `type=KIND` for their kinds."""
        marks: set[str] = set()
        for message in self.messages:
            for one in (message, *records(message.get("content")), *records(message.get("parts"))):
                marks.update(one)
                if isinstance(kind := one.get("type"), str):
                    marks.add(f"type={kind}")
        return marks

    def start_trace(self, trace_id: object = "", model: object = "", **options: Any) -> TraceBuilder:
        """Adds a trace to the log's. The options are those of `TraceBuilder`."""
        return self.trace_of(object(), trace_id, model, **options)

    def trace_of(self, key: object, trace_id: object = "", model: object = "", **options: Any) -> TraceBuilder:
        """Goes on with the trace of a session or an agent, or starts it, where the events of several are mixed."""
        if key not in self.builders:
            self.builders[key] = TraceBuilder(trace_id, model, **options)
            self.builders[key].unknown_kinds = self.unknown_kinds
        return self.builders[key]

    def start_conversation(self, wrapper: Record, messages: list[Record], **options: Any) -> TraceBuilder:
        if self.conversations[0][0]:
            self.unknown_kinds["(no messages)"] = len(self.records) - len(self.conversations)
        builder = self.start_trace(wrapper.get("id", wrapper.get("instance_id")), wrapper.get("model"), **options)
        builder.trace.success, builder.source = succeeded(wrapper.get("reward")), messages
        return builder

    def each_message(self) -> Iterator[tuple[TraceBuilder, Record]]:
        """Starts a trace for each conversation, and yields it with each of its messages."""
        for wrapper, messages in self.conversations:
            builder = self.start_conversation(wrapper, messages)
            yield from ((builder, message) for message in messages)


class LogFormat(NamedTuple):
    """A format's two functions: one recognises a log, and the other adds its traces. A `Dialect` has both too."""

    matches: Callable[[Log], bool]
    read: Callable[[Log], None]


def recognised_by(matches: Callable[[Log], bool]) -> Callable[[Callable[[Log], None]], LogFormat]:
    """Makes a format of the function that reads it."""
    return lambda read: LogFormat(matches, read)


def _messages_in(wrapper: Record) -> list[Record] | None:
    for holder in (wrapper, *(record(wrapper, key) for key in _STATE_KEYS)):
        for key in MESSAGE_KEYS:
            listed = embedded(holder.get(key))  # a column of a data set may hold JSON as text
            if records(listed) or (key == "messages" and key in holder):
                return records(listed)
    return None


def content_blocks(message: Record) -> list[Record]:
    """Returns a message's content as blocks, also where it is a plain string."""
    content = message.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else records(content)


def is_named_as_log(file: Path) -> bool:
    return (file.with_suffix("") if file.suffix.lower() == ".zst" else file).suffix.lower() in _SUFFIXES


def file_id(file: Path) -> str:
    """Returns the file's name without the endings of logs."""
    while is_named_as_log(file):
        file = file.with_suffix("")
    return file.name.encode(errors="replace").decode()


def open_log(path: Path) -> Log:
    log = Log(Place(path))
    data = read_bytes(log.place, on_cut=lambda: setattr(log, "cut_off", True))
    try:
        if data.startswith(b"PK\x03\x04"):
            log.records = _archive_records(data, log.place)
        elif data.startswith(b"PAR1"):
            log.records = _parquet_records(data, log.place)
        else:
            log.text = decode(data, errors="replace")
            _read_text(log)
    except TooDeep:
        raise log.place.error(f"the JSON is nested more than {MOST_NESTING} deep, which no real log is.") from None
    return log


def _read_text(log: Log) -> None:
    if not log.text.strip():
        raise log.place.error("the file is empty.")
    try:
        log.records = _as_records(parse(log.text))
        return
    except TooDeep:
        raise
    except ValueError as error:
        cause = str(error)
    if cause.startswith("EOF"):
        log.cut_off = log.ends_in_part = True
        try:
            log.records = _as_records(jiter.from_json(log.text.encode(), partial_mode=True))
        except ValueError:
            log.records = []
    elif _JSON_LINE.search(log.text[: 16 * MIB]) and not _is_document(log):
        _read_lines(log)
    elif re.match(r'\s*(\{\s*"|\[\s*\{)', log.text) and '"jsonrpc"' not in log.text:
        raise log.place.error(f"this is not valid JSON ({cause[:120]}). Mend it there, or copy the file again.")


def _is_document(log: Log) -> bool:
    """Tells whether the text is one value. If that is spread over lines, some may look like records of their own."""
    is_one_line = re.search(r"[\r\n]", log.text.strip()) is None
    return is_one_line or re.match(r"\s*[\[{][ \t\r]*\n", log.text) is not None


def _read_lines(log: Log) -> None:
    lines = re.split(r"\r\n?|\n", log.text.rstrip()) if "\r" in log.text else log.text.rstrip().split("\n")
    values: list[object] = []
    for number, line in enumerate(lines, 1):
        if not (line := line.removeprefix("\ufeff").strip()):  # joined files keep their byte-order marks
            continue
        try:
            values.append(parse(line))
        except TooDeep:
            raise
        except ValueError as error:
            if number == len(lines) and line.startswith(("{", "[{")) and (str(error).startswith("EOF") or "\0" in line):
                log.cut_off = True
            else:
                log.broken_lines.append(number)
                values += _written_on(line)
    log.records = [one for value in values for one in _as_records(value)]
    if all(isinstance(value, list) for value in values):
        log.lists = list(map(records, values))


def _written_on(line: str) -> list[object]:
    """Returns the record that a writer added to a half-written line, as after a crash. It opens as the line does."""
    opening = line[: line.find(":") + 1]
    with suppress(ValueError):
        if opening.startswith('{"'):
            return [parse(line[line.index(opening, 1) :])]
    return []


def _as_records(value: object) -> list[Record]:
    return records(value if isinstance(value, list) else [value])


def _archive_records(data: bytes, place: Place) -> list[Record]:
    """Returns Inspect's .eval file as the one document that its JSON form is."""
    if sys.version_info >= (3, 14):  # slow to import, as is pyarrow below
        import zipfile

        from compression.zstd import ZstdError
    else:
        from backports.zstd import ZstdError, zipfile

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            # A sample that was run again is in the archive twice, and the last one holds.
            members = {one.filename: one for one in archive.infolist() if _INSPECT_MEMBER.fullmatch(one.filename)}
            if sum(one.file_size for one in members.values()) > MOST_BYTES:
                raise place.error(_TOO_LARGE)
            parsed = {name: parse(decode(archive.read(one), errors="replace")) for name, one in members.items()}
    except TooDeep:
        raise
    except NotImplementedError:
        fix = "Convert it with: inspect log convert --to json."
        raise place.error(f"this archive's compression is not supported. {fix}") from None
    except (zipfile.BadZipFile, zlib.error, ZstdError, EOFError, OSError, RuntimeError, ValueError) as error:
        raise place.error(f"the archive is damaged ({str(error)[:120]}). Copy the file again.") from None
    samples = [value for name, value in parsed.items() if name.startswith("samples/")]
    header = parsed.get("header.json", parsed.get("_journal/start.json"))
    return [{**one, "samples": samples} for one in records([header])]


def _parquet_records(data: bytes, place: Place) -> list[Record]:
    import pyarrow
    import pyarrow.parquet

    rows: list[Record] = []
    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        if not set(file.schema_arrow.names) & set(MESSAGE_KEYS):
            names = ", ".join(MESSAGE_KEYS)
            raise NotALog(f"{place}: this table has no column of messages. Name it one of: {names}.")
        size = sum(file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups))
        if size > MOST_BYTES:
            raise place.error(_TOO_LARGE)
        size = 0  # a value that is stored once may stand in every row
        for batch in file.iter_batches(_ROWS_AT_ONCE, use_threads=False):
            size += batch.nbytes
            if size > MOST_BYTES:
                raise place.error(_TOO_LARGE)
            rows += map(_as_json, batch.to_pylist(maps_as_pydicts="lossy"))
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise place.error(f"the Parquet file is damaged ({str(error)[:120]}). Copy the file again.") from None
    return rows


def _as_json(value: object) -> Any:
    """A column gives each object the keys of all the others, as nulls."""
    if isinstance(value, dict):
        return {str(key): _as_json(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return list(map(_as_json, value))
    if isinstance(value, bytes):
        return decode(value, errors="replace")
    return value if value is None or isinstance(value, str | int | float) else str(value)
