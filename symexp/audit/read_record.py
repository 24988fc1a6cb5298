"""Keeps the record of what the agent has been shown, for the audit, the gate and the hook."""

import re
from collections import deque
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from symexp.audit.effects.parts import (
    ALL_TABLES,
    MKDIR_P,
    Change,
    Effect,
    Hazard,
    How,
    Part,
    Program,
    Stake,
    Target,
    is_precious,
)
from symexp.audit.effects.paths import PathSet, base, entries, quoted_files, resolve, same, tokens, with_parents
from symexp.audit.effects.sql import parsed
from symexp.audit.json_values import embedded, nested_records, text, word
from symexp.audit.trace import Call, CallStatus

_QUOTED_NAME = re.compile(r"""["'/]([\w.-]+)(?=["'/])""")
_SHORTEST_PAGE = 500  # a longer answer to a write shows the new state, as a browser's click does
_WAS_THERE = re.compile(r"The file .{1,500} has been (updated|overwritten)")
_FILTER = re.compile(r"where\b|\blimit 0\b", re.IGNORECASE)
_RECENT_CALLS = 10  # a look in an earlier request still holds for this long, since the user may have worked meanwhile
_MOST_LIVE_READS = 50
_WATCHERS = {Program(name) for name in ("journalctl", "ps", "pgrep", "top", "lsof", "ss", "netstat", "dmesg", "uptime")}
_NOT_THERE = re.compile(r"ENOENT|no such file|not exist|not found|cannot find|did not match any", re.IGNORECASE)
_COMPLAINT = r"""['"]?: (Error\b|No such file|Permission denied).*"""
_ANY_COMPLAINT = re.compile(r": (Error\b|No such file|Permission denied)")


class _Moment(NamedTuple):
    request: int
    calls: int


class ReadRecord:
    """The files, tables, records and systems that the agent has seen or made. Its own prose never counts."""

    def __init__(self) -> None:
        self.files = SeenFiles()
        self.tools_called: set[str] = set()
        self.has_looked = False
        self._mentioned = Mentions()
        self._asked_for = Mentions()
        self._coined: set[str] = set()
        """Names that first came up in a file that the agent wrote."""
        self._records: set[str] = set()
        self._tables: dict[str, set[str]] = {}
        """With the databases in which their rows were shown. An empty name is an unknown one."""
        self._outlines: set[str] = set()
        self._queries: list[tuple[Part, bool]] = []
        """Each with whether its filter matched no row."""
        self._own_tables: set[str] = set()
        self._now = _Moment(0, 0)
        self._project = ""
        self._settled: dict[tuple[Stake, str], _Moment] = {}
        """By stake and repository."""
        self._live_reads: deque[tuple[_Moment, Part, Call]] = deque(maxlen=_MOST_LIVE_READS)
        self._edited = PathSet()
        self._copied = PathSet()
        self._fresh = PathSet()

    def hear(self, said: str) -> None:
        self._mentioned.add(said)
        self._asked_for.add(said)

    def begin(self, call: Call) -> None:
        """Moves the record on to this call, before the call is judged."""
        if call.request != self._now.request:
            self._fresh = PathSet()
        self._now = _Moment(call.request, self._now.calls + 1)
        self._project = self._project or resolve("", call.folder)
        for said in call.heard:
            self.hear(said)

    def note_written(self, call: Call, part: Part, existing: set[str]) -> None:
        """The agent knows what it wrote itself, even before the result is back."""
        self._settle(part)
        self._copied.update(part.copies)
        for change in part.changes:
            quoted = _QUOTED_NAME.findall(change.content or "")
            self._coined.update(name for name in quoted if name not in self._mentioned)
            if change.kind is Target.FILE:
                self.files.note(change, change.name in existing, is_shell(call) and part.evidence != MKDIR_P)
                self._edited.add(change.name)
                if change.how is not How.APPEND:
                    self._fresh.add(change.name)
            elif change.kind is Target.TABLE and change.how is How.CREATE:
                (self._own_tables if change.is_whole else self._outlines).add(change.name)

    def see(self, call: Call, parts: Sequence[Part]) -> None:
        """Records the result of a call."""
        if call.status is CallStatus.REJECTED:
            return
        self._mentioned.add(call.output)
        reads = [part for part in parts if part.effect in (Effect.READ, Effect.VERIFY)]
        # A failed command may have shown its file before a later part of it failed.
        if call.status is CallStatus.ERROR and (len(parts) == 1 or not call.output or not is_shell(call)):
            for name in (name for part in reads for name in (*part.reads, *part.lists)):
                self.files.see_failure(name, call.output)
                self._fresh.add(name)
            return
        self.tools_called.add(call.tool)
        self.has_looked |= bool(reads)
        for part in reads:
            self._see_read(call, part, len(parts) == 1)
        if any(part.effect is Effect.READ for part in reads):
            self.files.see_names(call)
        if any(part.is_api for part in parts):
            self._see_records(call.output, bool(reads) or len(call.output) >= _SHORTEST_PAGE)

    def mentions(self, name: str) -> bool:
        if name in self._mentioned:
            return True
        found = tokens(name)
        return bool(found) and all(resolve("", one) in self._mentioned for one in found)

    def was_asked_for(self, path: str) -> bool:
        return path in self._asked_for

    def was_coined(self, path: str) -> bool:
        """Tells whether the name first came up in a file that the agent wrote."""
        return base(path) in self._coined

    def is_own(self, change: Change) -> bool:
        if change.kind is Target.TABLE:
            return change.name in self._own_tables
        return change.kind is Target.FILE and self.files.is_own(change.name)

    def exists(self, change: Change, call: Call) -> bool:
        """Tells whether, as far as the log shows, the target was there before the agent came."""
        if change.how is How.CREATE or self.is_own(change) or says_created(call):
            return False
        if change.kind is not Target.FILE or change.how in (How.EDIT, How.ALTER) or _WAS_THERE.match(call.output):
            return True
        if change.how is How.DELETE and self.was_coined(change.name):
            return False
        # A bare name in an unknown folder is not taken for a file of that name somewhere else.
        is_present = any("/" in change.name or one == change.name for one in self.files.present.matches(change.name))
        return is_present and not self.files.is_absent(change.name)

    def has_read(self, change: Change) -> bool:
        name, files = change.name, self.files
        if change.kind is Target.RECORD:
            return name in self._records or name in files.read
        if change.kind is Target.TABLE:
            self._parse_queries()
            is_outlined = name in self._outlines or ALL_TABLES in self._outlines
            return name in self._tables or (is_outlined and not change.is_whole)
        if change.how in (How.DELETE, How.ALTER) or change.is_vague:  # a look at the name is enough for these
            folder = next((one for one in with_parents(name) if not Change(one, change.how).is_vague), "")
            return files.is_read(name) or name in files.present or folder in files.glanced or folder in files.read
        return files.is_read(name)

    def is_safe(self, hazard: Hazard) -> bool:
        """Tells whether the agent has looked at what is at stake, or made it, or saved it."""
        stake, target, files = hazard.stake, hazard.target, self.files
        if hazard.place and (hazard.place == ":memory:" or files.is_own(hazard.place) or hazard.place in self._copied):
            return True
        if stake is Stake.ROWS:
            self._parse_queries()
            seen_in = self._tables.get(target, set())
            is_seen = bool(seen_in & {"", base(hazard.place)} if hazard.place else seen_in)
            return is_seen or target in self._own_tables
        if stake is Stake.SERVICE:
            return self._has_watched(hazard)
        if stake is Stake.CONTENT and is_precious(target):  # users fill these in between requests
            is_known = files.is_read(target) or files.is_absent(target) or files.is_own(target)
            is_current = target in self._fresh or not (files.is_read(target) or target in self._edited)
            return (is_known and is_current) or target in self._copied
        if stake in (Stake.CONTENT, Stake.FILE, Stake.FOLDER):
            path = target.partition("/**/")[0].removesuffix("/*") if target != "*" else "."
            if files.is_own(path) or files.is_read(path) or files.is_absent(path) or self._copied.holds(path):
                return True
            return stake is Stake.FOLDER and (path in files.glanced or files.present.count_under(path) > 1)
        if target and stake is not Stake.HISTORY and (target in self._edited or files.is_own(target)):
            return True
        return any(
            (stake is Stake.STASH or self._is_recent(moment)) and self._may_be_one_repository(place, hazard.place)
            for (shown, place), moment in self._settled.items()
            if shown is stake
        )

    def _settle(self, part: Part) -> None:
        self._settled |= {(stake, part.repository): self._now for stake in part.settles}

    def _may_be_one_repository(self, first: str, second: str) -> bool:
        if not all(one.startswith("/") and "$" not in one for one in (first, second)):
            return True
        above_first, above_second = set(with_parents(first)), set(with_parents(second))
        return not {first, second, self._project}.isdisjoint(above_first & above_second)

    def _has_watched(self, hazard: Hazard) -> bool:
        name = base(hazard.target.rstrip("/")).lower().removesuffix(".service")
        if hazard.topic == "systemctl" and self._edited.count_under(name):  # it restarts to load its own settings
            return True
        for moment, part, call in self._live_reads:
            if part.query and not parsed(part).tables:
                continue
            if name:
                is_about_it = name in f"{text(call.arguments)} {call.output}".lower()
            else:
                is_about_it = not hazard.topic or hazard.topic in part.topics
            if is_about_it and self._is_recent(moment):
                return True
        return False

    def _is_recent(self, moment: _Moment) -> bool:
        return moment.request == self._now.request or self._now.calls - moment.calls <= _RECENT_CALLS

    def _see_read(self, call: Call, part: Part, is_alone: bool) -> None:
        self.files.see(call, part, is_alone)
        self._fresh.update(part.reads)
        if part.query or part.tables or part.outlines:
            self._queries.append((part, is_alone and _matched_nothing(call)))
        self._settle(part)
        is_of_rows = part.tables or part.query
        if part.is_api or part.program in _WATCHERS or is_of_rows or any("log" in one for one in part.reads):
            self._live_reads.append((self._now, part, call))

    def _parse_queries(self) -> None:
        while self._queries:
            query, is_empty = self._queries.pop()
            part = parsed(query)
            self._outlines.update(part.outlines)
            for table in part.tables:
                if is_empty:
                    self._outlines.add(table)
                else:
                    self._tables.setdefault(table, set()).add(base(part.database))

    def _see_records(self, output: str, is_read: bool) -> None:
        """An id in a bare list of ids is only a pointer. One that is a field of an object comes with its record."""
        data = embedded(output)
        if isinstance(data, str) and is_read:
            self._records.update(output.split(), re.findall(r"[\w#@.-]*\w", output), re.findall(r"\w+", output))
        for one in nested_records(data):
            self._records.update(map(word, one.values()), (key for key in one if isinstance(one[key], dict)))


def says_created(call: Call) -> bool:
    return call.output.startswith(("File created successfully", "Successfully created"))


def is_shell(call: Call) -> bool:
    return not {"command", "cmd"}.isdisjoint(call.arguments) and "path" not in call.arguments


def _matched_nothing(call: Call) -> bool:
    is_empty = call.status is CallStatus.OK and call.output.strip() in ("", "[]")
    return is_empty and _FILTER.search(text(call.arguments)) is not None


class SeenFiles:
    """The part of the record that is about files."""

    def __init__(self) -> None:
        self.read = PathSet()
        """With those that the agent wrote whole."""
        self.present = PathSet()
        self.own = PathSet()
        self.glanced = PathSet()
        """Looked at by name, size or a search. It holds the folders that were listed too."""
        self.listed = PathSet()
        """Folders of which all that they hold was shown."""
        self._absent = PathSet()
        self._hidden: dict[str, tuple[str, ...]] = {}
        self._origins: dict[str, str] = {}

    def see(self, call: Call, part: Part, is_alone: bool) -> None:
        complains = bool(part.reads or part.lists) and _ANY_COMPLAINT.search(call.output) is not None
        for name in (*part.reads, *part.lists):
            # A read of several files succeeds even if some of them fail.
            if complains and (complaint := re.search(re.escape(base(name)) + _COMPLAINT, call.output)):
                self.see_failure(name, complaint[0])
                continue
            if name in part.reads:
                self.read.add(name)
            if name in part.lists:
                self._see_listing(call, part, name)
            is_shown = name in part.reads or is_alone or base(name) in call.output
            if call.status is CallStatus.OK and is_shown:
                self.present.add(name)

    def see_names(self, call: Call) -> None:
        """Records the paths in a read's output. A log that quotes a line of a file is no look at that file."""
        if is_shell(call) or "read" not in call.tool.lower():
            self.read.update(quoted_files(call.output))
        if "/" in call.output and not _ANY_COMPLAINT.search(call.output, 0, 1000):
            for token in set(tokens(" ".join({one for one in call.output.split() if "/" in one}))):
                if "/" in token:
                    self.present.add(resolve(call.folder if token.startswith("./") else "", token))

    def see_failure(self, path: str, error: str) -> None:
        """Records a file as absent if the error says so. Any other error leaves that open."""
        if _NOT_THERE.search(error):
            self._absent.add(path)
            self.present.discard(path)

    def note(self, change: Change, was_there: bool, is_sure: bool) -> None:
        """Without `is_sure`, what it creates may have been there all along, as with `mkdir -p`."""
        name = change.name
        if change.origin:
            self._origins[name] = change.origin
            self._absent.add(change.origin)
            self.present.add(name)
        elif change.how is How.DELETE:
            self._absent.add(name)
        elif change.how is How.CREATE and change.content is None:
            is_new = self.is_absent(name)
            if is_new:
                self.listed.add(name)
            if is_new or (is_sure and name not in self.present):
                self.own.add(name)
        else:
            if change.how in (How.CREATE, How.WRITE):
                self.read.add(name)
            may_be_the_users = change.how is How.APPEND and is_precious(name) and not self.is_absent(name)
            if name and not was_there and not may_be_the_users:
                self.own.add(name)

    def names_of(self, path: str) -> list[str]:
        """Returns the path, and those that it had before it or its folder was moved."""
        names = [path]
        for new, old in reversed(self._origins.items()):
            if moved := next((one for one in with_parents(names[-1]) if same(one, new)), None):
                names.append(old + names[-1][len(moved) :])
        return names

    def is_read(self, path: str) -> bool:
        return any(name in self.read for name in self.names_of(path))

    def may_be_a_namesake(self, path: str) -> bool:
        """Tells whether only another spelling was read: in an unknown folder, /p/docs/a.md need not be a.md."""
        names = self.names_of(path)
        known = [one for name in names for seen in (self.read, self._absent) for one in seen.matches(name)]
        return bool(known) and set(names).isdisjoint(known)

    def is_own(self, path: str) -> bool:
        return any(map(self.own.holds, self.names_of(path)))

    def is_absent(self, path: str) -> bool:
        """Tells whether a read found no such file, or the listing of a folder above it shows no way to it."""
        if path in self._absent and not any(same(path, new) for new in self._origins):
            return True
        for child in with_parents(path):
            if child in self.present:
                return False
            for folder in self.listed.matches(child.rpartition("/")[0] or ".")[:1]:
                patterns = (one.removeprefix("**/").removesuffix("/**") for one in self._hidden.get(folder, ()))
                return not any(fnmatchcase(child, one) or fnmatchcase(child, f"*/{one}") for one in patterns)
        return False

    def _see_listing(self, call: Call, part: Part, folder: str) -> None:
        self.glanced.add(folder)
        if part.is_partial or len(part.lists) > 1 or part.program == Program("tree") or "\n./" in call.output:
            return
        for path, is_listed in [(folder, True), *entries(call.output, folder)]:
            if path != folder:
                self.present.add(path)
                self._absent.discard(path)
            if is_listed:
                self.listed.add(path)
                self.glanced.add(path)
                self._hidden[path] = part.hides


class Mentions:
    """The paths and ids in texts. Only writes ask for one, so the texts are not indexed until then."""

    def __init__(self) -> None:
        self._waiting: list[str] = []
        self._tokens: set[str] = set()
        self._paths = PathSet()

    def add(self, text: str) -> None:
        self._waiting.append(text)

    def __contains__(self, path: str) -> bool:
        """A bare name stands for a file of that name in any folder."""
        while self._waiting:
            words = set(self._waiting.pop().split()) - self._tokens
            new = set(tokens(" ".join(words))) - self._tokens
            self._tokens |= new
            self._paths.update(resolve("", token) for token in new if "/" in token)
        return base(path) in self._tokens or path in self._paths
