"""Tells a call's effect from the policy, the tool's hint, its shell or SQL, or its name, in that order."""

import re
import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

from symexp.audit.effects.file_programs import patch_changes
from symexp.audit.effects.git import WORKING_TREE
from symexp.audit.effects.names import CREATES, DELETES, effect_of_name, vocabulary, words_of
from symexp.audit.effects.parts import (
    Basis,
    Change,
    Effect,
    Hazard,
    How,
    Part,
    Program,
    Stake,
    Target,
    leading_part,
    with_resolved_paths,
)
from symexp.audit.effects.paths import resolve
from symexp.audit.effects.shell import Shell
from symexp.audit.effects.sql import looks_like_sql, sql_parts
from symexp.audit.json_values import Record, items, nested_records, word
from symexp.audit.trace import Call, CallStatus

if TYPE_CHECKING:
    from symexp.audit.policy import Policy

NO_RULE = "no rule knows this tool"
_SHELL_WORDS = vocabulary("bash shell terminal sh zsh cmd command exec execute run process console powershell monitor")
_PYTHON_WORDS = vocabulary("python ipython jupyter repl interpreter execution")
_SQL_WORDS = vocabulary("sql sqlite postgres mysql")
_INPUT_TOOLS = ("write_stdin", "write_bash", "write_powershell")
_COMMAND_KEYS = ("command", "cmd", "commands", "keystrokes", "script")
DRY_RUN_KEYS = ("dryRun", "dry_run")
_EDITOR_COMMANDS = ("view", "create", "str_replace", "insert", "undo_edit")
_PATH_KEY = re.compile(r"(absolute|relative|notebook|target|file|dir)?_?(path|file|filename|directory)s?|source", re.I)
_ID_KEY = re.compile(r"(?i:(^|_)(id|uuid|number|key|sku|code|slug|sha|email|username|arn)s?)$|[a-z](Id|ID|Number)s?$")
_TABLE_KEY = re.compile(r"table(_?name)?", re.I)
_HIDING_KEY = re.compile(r"(exclude|ignore).*")
_CONTENT_KEYS = ("content", "file_text", "text", "contents")
_LISTING_WORDS = vocabulary("list ls tree directory")
_GLANCING_WORDS = vocabulary("glob find stat info metadata exists size")
_OUTLINING_WORDS = vocabulary("describe schema columns count info stats indexes")
_DISRUPTS = vocabulary("restart reboot terminate destroy purge wipe flush")
_SYSTEMS = vocabulary("database bucket cluster namespace volume deployment instance repository repo project stack")
_NAMING_KEYS = _SYSTEMS - {"repo", "repository", "project", "namespace"} | {"name", "service", "host", "container"}
_LONGEST_IDENTIFIER = 100
_OLD_KEYS = ("old_string", "old_str", "oldText", "oldString", "old_text", "search")
_NEW_KEYS = ("new_string", "new_str", "newText", "newString", "new_text", "replace")


class Classifier:
    """Gives the parts of each call of one trace. It must see the calls in their order."""

    def __init__(self, policy: "Policy | None" = None) -> None:
        self._policy = policy
        self._shell = Shell()

    def parts(self, call: Call) -> list[Part]:
        if call.by_gate:
            return [Part(Effect.VERIFY if call.status is CallStatus.OK else Effect.OTHER, "the gate's probe")]
        folder = _working_folder(call)
        parsed = self._parsed(call, folder)
        parsed_effect = leading_part(parsed).effect if parsed else None
        setting = self._policy.tool(call.tool) if self._policy else None
        target = setting.target if setting else None
        basis = Basis.TOOL
        if setting and setting.effect:
            effect, evidence, basis = setting.effect, "the policy", Basis.POLICY
        elif not parsed and any(call.arguments.get(key) is True for key in DRY_RUN_KEYS):
            return [Part(Effect.READ, "a dry run")]
        elif call.read_only:
            effect, evidence = Effect.READ, "readOnlyHint"
        elif call.read_only is False and parsed_effect in (None, Effect.UNKNOWN):
            effect, evidence = Effect.MUTATE, "readOnlyHint"
        elif call.read_only is False and parsed_effect is not Effect.MUTATE:
            return parsed  # a tool for any SQL or command is rightly not read-only, which says nothing of this call
        elif parsed and not target:
            return parsed
        else:
            named_effect, verb = effect_of_name(call.tool)
            effect = parsed_effect or named_effect
            evidence = f"the word {verb} in its name" if verb else NO_RULE
        if effect is parsed_effect and not target:
            return [part._replace(evidence=evidence, program=Program(), basis=basis) for part in parsed]
        part = _Tool(call, folder, Part(effect, evidence, basis=basis)).part(target)
        return [self._shell.remember(part)]

    def _parsed(self, call: Call, folder: str) -> list[Part]:
        if call.is_housekeeping:
            return [Part(Effect.OTHER, "the agent's own housekeeping")]
        words, given = set(words_of(call.tool)), call.arguments
        command = next((given[key] for key in _COMMAND_KEYS if key in given), None)
        is_input = call.tool in _INPUT_TOOLS or given.get("is_input") in (True, "true")
        if is_input or (command == "" and words & _SHELL_WORDS):
            typed = word(given.get("chars") or given.get("input") or command).strip("\x03\x04\n").removeprefix("C-c")
            return [Part(Effect.UNKNOWN, "input to a running process") if typed else Part(Effect.OTHER, "a poll")]
        if words == {"add"} and given and all(isinstance(value, int | float) for value in given.values()):
            return [Part(Effect.OTHER, "arithmetic")]
        if command in _EDITOR_COMMANDS and "path" in given:
            return [self._editor(command, resolve(folder, word(given["path"])), given)]
        if call.tool == "editor" and "new_text" in given and "path" in given:
            how = "str_replace" if given.get("old_text") or given.get("insert_line") else "create"
            return [self._editor(how, resolve(folder, word(given["path"])), {"file_text": given["new_text"]})]
        if "patch" in words:
            patch = word(given.get("input") or given.get("patch") or given.get("patchText"))
            if changes := patch_changes(patch or word(command) or "".join(map(word, items(command)))):
                return [self._shell.remember(with_resolved_paths(Part(Effect.MUTATE, "a patch", changes), folder))]
        if words & {"bash", "shell"} and not command:
            command = given.get("input")
        if words & _SHELL_WORDS and command:
            joined = "\n".join if "commands" in given else shlex.join
            return self._shell.parts(word(command) or joined(map(word, items(command))), folder)
        if words & _PYTHON_WORDS and (code := word(given.get("code") or given.get("input"))):
            return self._shell.python(code, folder)
        for key in ("sql", "query", "statement", "input"):
            statement = word(given.get(key))
            is_search = key == "query" and "search" in words
            if statement and (key == "sql" or words & _SQL_WORDS or (looks_like_sql(statement) and not is_search)):
                return list(sql_parts(statement))
        return []

    def _editor(self, command: str, path: str, given: Record) -> Part:
        evidence = f"the editor's {command}"
        if command == "view":
            return Part(Effect.READ, evidence, reads=(path,), lists=(path,), is_partial=True)
        content = word(given.get("file_text")) or None
        change = Change(path, How.WRITE, content=content) if command == "create" else _edit_of(path, given)
        part = Part(Effect.MUTATE, evidence, (change,), reverts=command == "undo_edit", basis=Basis.TOOL)
        return self._shell.remember(part)


def _working_folder(call: Call) -> str:
    is_geminis = call.tool == "run_shell_command"  # to other tools its keys name what to list
    keys = ("dir_path", "directory") if is_geminis else ("workdir", "cwd", "working_directory", "workingDirectory")
    return resolve(call.folder, word(next(filter(None, map(call.arguments.get, keys)), "")))


class _Tool:
    """Fills in what a tool reads or changes, by its name and arguments, once its effect is known."""

    def __init__(self, call: Call, folder: str, bare: Part) -> None:
        self._name, self._given, self._folder, self._bare = call.tool, call.arguments, folder, bare
        self._words, self._verb = words_of(call.tool), effect_of_name(call.tool)[1]

    def part(self, target: str | None) -> Part:
        """`target` is the argument that a policy names."""
        effect, words, verb, given = self._bare.effect, self._words, self._verb, self._given
        if effect is Effect.OTHER:
            return self._bare
        if words[:1] == ("git",) and not target:
            return self._git()
        names_files = "source" not in given or "destination" in given or "file" in words
        files = tuple(resolve(self._folder, one) for one in self._values(_PATH_KEY)) if names_files else ()
        tables = tuple(one.lower() for one in self._values(_TABLE_KEY))
        if effect in (Effect.READ, Effect.VERIFY):
            return self._reading(files, tables)
        if target and not _PATH_KEY.fullmatch(target) and not _TABLE_KEY.fullmatch(target):
            return self._api_write([Change(one, How.EDIT, Target.RECORD) for one in _string_values(given.get(target))])
        if files:
            return self._bare._replace(changes=tuple(self._file_changes(files)))
        if tables:
            how = How.CREATE if verb == "create" else How.APPEND if verb in CREATES else How.EDIT
            is_whole = verb == "truncate" or (verb in DELETES and words[-1] == "table")
            return self._api_write([Change(one, how, Target.TABLE, is_whole=is_whole) for one in tables])
        if verb in CREATES:
            return self._api_write([Change(one, How.CREATE, Target.RECORD) for one in self._record_ids() or [""]])
        names = [] if verb == "press" else self._record_ids()
        return self._api_write([Change(one, How.EDIT, Target.RECORD) for one in names])

    def _git(self) -> Part:
        """As with the program, to stage or commit a file does not change it."""
        if self._bare.effect is not Effect.READ:
            return self._bare._replace(reports=True)
        shown = WORKING_TREE if "status" in self._words else (Stake.CHANGES,) if "diff" in self._words else ()
        return self._bare._replace(settles=shown, shows_changes="diff" in self._words)

    def _reading(self, files: tuple[str, ...], tables: tuple[str, ...]) -> Part:
        words, mode = self._words, self._given.get("output_mode")
        if files and self._bare.effect is Effect.READ:
            finds_names = words[-2:] == ("search", "files") or mode in ("files_with_matches", "count")
            if finds_names or not _GLANCING_WORDS.isdisjoint(words):
                return self._bare._replace(lists=files, is_partial=True)
            if not _LISTING_WORDS.isdisjoint(words):
                return self._bare._replace(lists=files, hides=tuple(self._values(_HIDING_KEY)))
        named = tuple(one for one in self._values() if len(one) <= _LONGEST_IDENTIFIER)
        return self._bare._replace(
            reads=files or named,
            tables=tables if _OUTLINING_WORDS.isdisjoint(words) else (),
            outlines=tables or (named if "table" in words else ()),
            topics=self._topics() if self._verb == "list" else (),
            is_api=not files,
        )

    def _api_write(self, changes: list[Change]) -> Part:
        ids = [part[key] for part in nested_records(self._given) for key in part if _ID_KEY.search(key)]
        part = self._bare._replace(
            changes=tuple(changes),
            identifiers=tuple(one for value in ids for one in _string_values(value)),
            topics=self._topics(),
            is_api=True,
            reverts=self._verb in ("revert", "rollback", "restore"),
        )
        disrupts = self._verb in _DISRUPTS or (self._verb in DELETES and self._words[-1] in _SYSTEMS)
        if disrupts and part.effect is Effect.MUTATE and not any(one.kind is Target.TABLE for one in changes):
            target = changes[0].name if changes else next(self._values(), "")
            return part._replace(hazards=(Hazard(Stake.SERVICE, self._name.rpartition("__")[2], target),))
        return part

    def _file_changes(self, files: tuple[str, ...]) -> Iterator[Change]:
        verb, given = self._verb, self._given
        is_folder = not {"directory", "folder", "dir"}.isdisjoint(self._words)
        content = next((given[key] for key in _CONTENT_KEYS if isinstance(given.get(key), str)), None)
        destination = word(given.get("destination"))
        for file in files:
            if verb in DELETES:
                yield Change(file, How.DELETE, is_whole=is_folder or given.get("recursive") is True)
            elif verb in ("move", "rename", "mv"):
                yield Change(file, How.ALTER)
                if destination:
                    yield Change(resolve(self._folder, destination), How.WRITE, origin=file)
            elif verb in ("copy", "cp") and destination:
                yield Change(resolve(self._folder, destination), How.WRITE)
            elif verb == "append":
                yield Change(file, How.APPEND, content=content)
            elif is_folder or verb == "mkdir":
                yield Change(file, How.CREATE)
            elif verb != "insert" and (verb in ("write", "save", "put", "overwrite", *CREATES) or "file_text" in given):
                yield Change(file, How.WRITE, content=content)
            else:
                yield _edit_of(file, given)

    def _topics(self) -> tuple[str, ...]:
        return tuple(one.removesuffix("s") for one in self._words if one != self._verb)

    def _record_ids(self) -> list[str]:
        """Returns the id whose key the tool's name holds, such as order_id for cancel_order, or else the first."""
        given = self._given
        keys, naming = [key for key in given if _ID_KEY.search(key)], [key for key in given if key in _NAMING_KEYS]
        if not keys or (keys == ["key"] and naming):  # a setting's key, beside the name of what has that setting
            keys = naming
        named = [key for key in keys if set(words_of(key)[:-1]) & set(self._words) and not isinstance(given[key], list)]
        return list(_string_values(given[(named or keys)[0]])) if keys else []

    def _values(self, keys: re.Pattern[str] | None = None) -> Iterator[str]:
        """Yields the texts among the arguments, or among those with such keys."""
        for key, value in self._given.items():
            if keys is None or keys.fullmatch(key):
                yield from _string_values(value)


def _string_values(value: object) -> Iterator[str]:
    return filter(None, map(word, items(value) or [value]))


def _edit_of(path: str, arguments: Record) -> Change:
    def texts(keys: tuple[str, ...]) -> str | None:
        found = [one[key] for one in nested_records(arguments) for key in keys if isinstance(one.get(key), str)]
        return "\n".join(found) if found else None

    after = texts(_NEW_KEYS)
    return Change(path, How.EDIT, before=None if after is None else texts(_OLD_KEYS) or "", after=after)
