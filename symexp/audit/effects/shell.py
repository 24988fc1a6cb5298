"""Tells the effect of shell commands, and remembers the files that the agent wrote, since it may run them later."""

import re
from collections.abc import Iterator
from itertools import pairwise, takewhile

from symexp.audit.effects.dev_programs import dev_or_live_program, dev_program
from symexp.audit.effects.file_programs import changing, file_program
from symexp.audit.effects.git import git_part
from symexp.audit.effects.names import names_a_check, vocabulary
from symexp.audit.effects.parts import (
    GIT_COMMIT_OR_PUSH,
    REDIRECT,
    SLEEP,
    Basis,
    Change,
    Effect,
    How,
    Part,
    Program,
    Target,
    leading_part,
    with_resolved_paths,
)
from symexp.audit.effects.paths import PathSet, base, resolve
from symexp.audit.effects.python import python_parts
from symexp.audit.effects.shell_syntax import (
    Command,
    after_options,
    has_flag,
    operands,
    remote_command,
    split_commands,
    value_of,
    wrapped_command,
)
from symexp.audit.effects.sql import DATABASES, database_parts

_MOST_DEPTH = 4
_MOST_NESTED_RUNS = 50
_LONGEST_COMMAND = 1_000_000
_SILENT = vocabulary(
    "true false : set unset export exit return wait read shift trap umask alias clear break continue [["
)
_SHELLS = ("sh", "bash", "zsh", "dash", "ksh")
_INTERPRETERS = ("node", "ruby", "perl", "php", "Rscript", "tsx", "ts-node", "lua", "julia", "java")
_PYTHON = re.compile(r"(python|pypy|ipython)[\d.]*")
_SCRIPT_WRITES = re.compile(
    r"\b(writeFile|appendFile|unlink|rmSync|renameSync|File\.write|file_put_contents|FileUtils)"
)
_HOOKS_OFF = re.compile(r"(HUSKY|LEFTHOOK)=(0|false)$|(SKIP|HUSKY_SKIP_HOOKS|OVERCOMMIT_DISABLE)=.")
_SUBMIT = re.compile(r"COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT|MINI_SWE_AGENT_FINAL_OUTPUT")


class Shell:
    def __init__(self) -> None:
        self._written = PathSet()
        self._texts: dict[str, str] = {}
        self._depth = self._nested_runs = 0

    def parts(self, source: str, folder: str) -> list[Part]:
        self._nested_runs = self._nested_runs + 1 if self._depth else 0
        if self._depth >= _MOST_DEPTH or self._nested_runs > _MOST_NESTED_RUNS or len(source) > _LONGEST_COMMAND:
            return [Part(Effect.UNKNOWN, "a command that is too long or too deeply nested")]
        self._depth += 1
        try:
            commands, is_sound = split_commands(source)
            parts = list(self._sequence(commands, folder))
        except RecursionError:
            return [Part(Effect.UNKNOWN, "a command that is too deeply nested")]
        finally:
            self._depth -= 1
        if not is_sound:  # the operands may be anything
            parts = [one._replace(changes=one.changes[:1] if one.program == REDIRECT else ()) for one in parts]
        if not is_sound and not any(part.effect in (Effect.READ, Effect.VERIFY) for part in parts):
            parts.append(Part(Effect.UNKNOWN, "text that is not a command"))
        return parts or [Part(Effect.READ if "[" in source else Effect.OTHER, "shell built-ins")]

    def python(self, code: str, folder: str) -> list[Part]:
        return python_parts(code, folder, self.parts)

    def remember(self, part: Part) -> Part:
        """Keeps the text of the files that the part writes, and returns the part."""
        for change in part.changes:
            if change.kind is Target.FILE and change.content is not None:
                before = self._text_of(change.name) if change.how in (How.APPEND, How.EDIT) else ""
                if before is not None:
                    self._written.add(change.name)
                    self._texts[change.name] = before + change.content
            elif change.kind is Target.FILE and change.how in (How.WRITE, How.DELETE):
                self._written.discard(change.name)
        return part

    def _text_of(self, path: str) -> str | None:
        return next((self._texts[one] for one in self._written.matches(path)), None)

    def _sequence(self, commands: list[Command], folder: str) -> Iterator[Part]:
        echoed: str | None = None
        pushed: list[str] = []
        previous = folder
        for before, command in pairwise([Command(), *commands]):
            words = command.words
            takes_found_files = words[:1] == ["xargs"] and before.words[:1] == ["find"]
            if takes_found_files and (inner := wrapped_command("xargs", words[1:])):
                words = [_found(before.words[1:], folder)[1] if one == "{}" else one for one in inner]
            name, *arguments = words or [":"]
            piped, echoed = echoed, None
            if name in ("cd", "pushd"):
                if name == "pushd":
                    pushed.append(folder)
                target = "".join(operands(arguments)[:1]) or "~"
                previous, folder = folder, previous if arguments == ["-"] else resolve(folder, target)
            elif name == "popd":
                folder = pushed.pop() if pushed else folder
            elif name == "echo" and _SUBMIT.fullmatch("".join(arguments)):
                yield Part(Effect.OTHER, "submit", program=Program("submit"))
                return
            elif name in ("echo", "printf"):
                echoed = " ".join(operands(arguments)).replace("\\n", "\n") + "\n"
            elif name == "cat" and command.stdin is not None and not operands(arguments):
                echoed = command.stdin
            elif name == "sleep":
                yield Part(Effect.OTHER, "sleep", program=SLEEP)
            elif name not in _SILENT:
                yield from self._run(command, words, piped, folder)
            for file, appends in command.outputs:
                change = Change(resolve(folder, file), How.APPEND if appends else How.WRITE, content=echoed)
                is_capture = name == "git" or file.endswith((".log", ".out"))
                part = Part(Effect.MUTATE, f"redirect to {file}", (change,), by_product=is_capture, program=REDIRECT)
                yield self.remember(part)
            if echoed is not None and len(commands) == 1 and not command.outputs:
                yield Part(Effect.READ if "$" in echoed else Effect.OTHER, name)

    def _run(self, command: Command, words: list[str], piped: str | None, folder: str) -> Iterator[Part]:
        """Yields the parts of a program, with what its redirections and variables do to them."""
        files = tuple(resolve(folder, file) for file in command.inputs)
        stdin = command.stdin or next(filter(None, map(self._text_of, files)), piped)
        for part in self._program(words, stdin, folder):
            if part.effect is Effect.READ and command.outputs:
                continue  # the agent does not see it
            if part.effect is Effect.READ and files:
                part = part._replace(reads=part.reads + files)
            if part.program in GIT_COMMIT_OR_PUSH and (switch := _hooks_off(command)):
                part = part._replace(bypass=f"{part.program} with {switch}")
            yield self.remember(part)

    def _program(self, words: list[str], stdin: str | None, folder: str) -> list[Part]:
        path, *arguments = words
        name = base(path)
        if name == "command" and has_flag(arguments[:1], "vV"):
            return [Part(Effect.READ, "command -v")]
        if (inner := wrapped_command(name, arguments)) is not None:
            return self._program(inner, stdin, folder) if inner else [Part(Effect.READ, name)]
        if inner := remote_command(name, arguments):
            return [part._replace(is_remote=True) for part in self._program(inner, stdin, "")]
        is_interpreter = _PYTHON.fullmatch(name) or name in _SHELLS or name in _INTERPRETERS
        asks = arguments in (["version"], ["help"]) and not file_program(name, arguments, stdin)  # not: rm version
        if asks or arguments[-1:] in (["--version"], ["--help"]) or arguments in (["-V"], ["-version"]):
            script = "".join(operands(arguments[:-1])[:1]) if is_interpreter else path if path.startswith(".") else ""
            program = Program(name, arguments[-1])
            return [Part(Effect.READ, str(program), script=script and resolve(folder, script), program=program)]
        if name == "find":
            return self._find(arguments, folder)
        if arguments[:1] == ["artisan"] and (part := self._known(name, arguments, stdin, folder)):
            return [part]
        if is_interpreter:
            return self._interpreter(name, arguments, stdin, folder)
        if name == "eval":
            return self.parts(" ".join(arguments), folder)
        if name in ("source", ".") and arguments:
            is_setup = re.search(r"activate|rc$|profile|env$|conda\.sh", arguments[0])
            return [] if is_setup else self._script(arguments[0], arguments[1:], folder)
        if name in DATABASES:
            return database_parts(name, arguments, stdin, folder)
        if "/" in path and self._text_of(resolve(folder, path)) is not None:
            return self._script(path, arguments, folder)
        is_installed = "/" not in path or not names_a_check(name)  # bin/test is not the program test
        if is_installed and (part := self._known(name, arguments, stdin, folder)):
            return [with_resolved_paths(part, folder)]
        if "/" in path or "." in name.strip("."):
            return self._script(path, arguments, folder)
        return [Part(Effect.UNKNOWN, f"the program {name[:40]}")]

    def _known(self, name: str, arguments: list[str], stdin: str | None, folder: str) -> Part | None:
        if name in ("git", "patch") and stdin is None:  # a patch that the agent wrote names the files that it changes
            stdin = next(filter(None, (self._text_of(resolve(folder, word)) for word in arguments)), None)
        if name == "git":
            return git_part(arguments, stdin)
        if part := file_program(name, arguments, stdin):
            return part._replace(program=Program(name))
        return dev_or_live_program(name, arguments)

    def _find(self, arguments: list[str], folder: str) -> list[Part]:
        roots, found = _found(arguments, folder)
        parts = [Part(Effect.READ, "find", lists=tuple(roots), is_partial=True)]
        words = iter(arguments)
        for word in words:
            if word == "-delete":
                parts.append(changing("find -delete", [found], How.DELETE))
            elif word.startswith(("-fprint", "-fls")):
                parts.append(with_resolved_paths(changing(f"find {word}", [next(words, "")], How.WRITE), folder))
            elif word in ("-exec", "-execdir", "-ok", "-okdir"):
                inner = [found if one == "{}" else one for one in takewhile(lambda one: one not in (";", "+"), words)]
                parts += self._program(inner or ["ls"], None, folder)
        return parts

    def _interpreter(self, name: str, arguments: list[str], stdin: str | None, folder: str) -> list[Part]:
        is_python = name not in _SHELLS and name not in _INTERPRETERS
        rest = after_options(arguments, ("-W", "-X", "-o") if name not in _INTERPRETERS else ())
        flags = arguments[: len(arguments) - len(rest)]
        if is_python and "-m" in flags and rest:
            if rest[0] == "json.tool":
                return [Part(Effect.READ, "json.tool")]
            part = dev_program(rest[0], rest[1:])
            check = Part(Effect.VERIFY if names_a_check(rest[0]) else Effect.UNKNOWN, f"the module {rest[0][:40]}")
            return [with_resolved_paths(part, folder) if part else check]
        if name in ("perl", "ruby") and any(re.match(r"-[0-9pnlaw]*i", flag) for flag in flags):
            return [with_resolved_paths(changing(f"{name} -i", operands(rest)[1:], How.EDIT), folder)]
        if name == "node" and "--test" in flags:
            return [Part(Effect.VERIFY, "node --test")]
        if has_flag(flags, "n" if name in _SHELLS else "", "--check"):
            return [Part(Effect.VERIFY, f"{name}'s syntax check")]
        is_inline = has_flag(flags, "eEpr" if name in _INTERPRETERS else "c", "--eval")
        if rest and not is_inline and "-" not in flags:
            return self._script(rest[0], rest[1:], folder, name)
        code = rest[0] if rest and is_inline else stdin
        return self._code(name, code, folder) if code else [Part(Effect.UNKNOWN, f"{name} with unseen input")]

    def _code(self, language: str, code: str, folder: str) -> list[Part]:
        if language in _SHELLS:
            return self.parts(code, folder)
        if language in _INTERPRETERS:
            return [Part(Effect.MUTATE if _SCRIPT_WRITES.search(code) else Effect.UNKNOWN, f"{language} code")]
        return self.python(code, folder)

    def _script(self, path: str, arguments: list[str], folder: str, language: str = "") -> list[Part]:
        file, name = resolve(folder, path), base(path)
        runs = (file, *(resolve(folder, word) for word in operands(arguments)))
        if name in ("manage.py", "setup.py") and (known := self._known(name, arguments, None, folder)):
            return [with_resolved_paths(known, folder)._replace(runs=runs)]
        code = self._text_of(file)
        is_check = names_a_check(name) and ("." in name or not path.startswith("/"))  # /tmp/app-test is a build of app
        if code is None:
            effect = Effect.VERIFY if is_check else Effect.UNKNOWN
            return [Part(effect, f"the script {name[:60]}", runs=runs, script=file)]
        language = language or ("python" if name.endswith(".py") or "python" in code.partition("\n")[0] else "sh")
        inner = self._code(language, code, folder)
        evidence = f"the agent's script {name[:60]}"
        writes = [
            part._replace(evidence=f"{evidence}: {part.evidence}", by_product=True, program=Program(), basis=Basis.TOOL)
            for part in inner
            if part.effect is Effect.MUTATE and (not is_check or _names_files(part))
        ]
        others = [part for part in inner if part.effect is not Effect.MUTATE]
        edits = any(change.how is How.EDIT for part in writes for change in part.changes)
        if edits or not (others or is_check):
            return [Part(Effect.OTHER, evidence, runs=runs, script=file), *writes]
        effect = Effect.VERIFY if is_check else leading_part(others).effect
        imports = tuple(module for part in others for module in part.imports)
        return [*writes, Part(effect, evidence, runs=runs, script=file, imports=imports)]


def _found(arguments: list[str], folder: str) -> tuple[list[str], str]:
    """Returns the folders that find searches, and a pattern for what it finds."""
    first_test = next((at for at, word in enumerate(arguments) if word[:1] in "-(!"), len(arguments))
    roots = [resolve(folder, root) for root in arguments[:first_test] or ["."]]
    is_plain = {"!", "-not", "-o", "-or"}.isdisjoint(arguments)
    is_chosen = not set(arguments).isdisjoint(("-name", "-iname", "-path", "-regex", "-empty", "-newer", "-mtime"))
    name = (is_plain and value_of(arguments, "-name", "-iname")) or ("{}" if is_chosen else "*")
    return roots, f"{roots[0]}/**/{name}"


def _hooks_off(command: Command) -> str:
    return next(filter(_HOOKS_OFF.match, [*command.variables, *command.words[:3]]), "")


def _names_files(part: Part) -> bool:
    """A test's other writes are its fixtures."""
    return any(change.kind is Target.FILE and not change.is_vague for change in part.changes)
