"""Splits shell text into simple commands with tree-sitter, and their words into options and operands."""

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_BASH = Language(tree_sitter_bash.language())
_SUBSTITUTIONS = ("command_substitution", "process_substitution")
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_NOT_FILES = re.compile(r"/dev/(null|std\w+|tty|fd/\d+)|\d+|-|>\(.*")
_LONGEST_VALUE = 4096
# Each with its options that take a value.
_WRAPPERS = {
    **dict.fromkeys(("time", "nohup", "exec", "command", "builtin", "stdbuf", "xvfb-run", "npx", "bunx", "uvx"), ()),
    **dict.fromkeys(("sudo", "env", "doas", "cross-env", "dotenv", "caffeinate"), ("-u", "-g", "-C", "-e")),
    **dict.fromkeys(("nice", "watch", "timeout", "gtimeout"), ("-n", "-s", "-k")),
    **dict.fromkeys(("xargs", "parallel"), ("-I", "-n", "-P", "-L", "-d", "-s", "-j", "-a")),
}
_RUNNERS = re.compile(
    r"(uv|poetry|pdm|pipenv|conda|micromamba|hatch|pipx|op|doppler|infisical) run"
    r"|(bundle|pnpm|npm|yarn|mise) exec|(pnpm|yarn) dlx|(bun|mise) x"
)
_PARTED = ("mise", "op", "doppler", "infisical")
"""These put -- between their own words and the command."""
_RUNNER_VALUES = (
    *("-n", "-p", "--with", "--python", "--extra", "--group", "--project", "--name", "--directory"),
    *("--filter", "-F", "-C", "--dir", "--prefix", "--cwd", "--workspace"),
)
_RTK_COMMANDS = {"read": "cat", "lint": "eslint"}
_SSH_VALUES = ("-i", "-p", "-o", "-l", "-F", "-J", "-L", "-R", "-D")
_EXEC_VALUES = ("-u", "--user", "-w", "--workdir", "-e", "--env", "--env-file")


@dataclass
class Command:
    words: list[str] = field(default_factory=list)
    outputs: list[tuple[str, bool]] = field(default_factory=list)
    """Each file that it is redirected to, and whether it appends."""
    inputs: list[str] = field(default_factory=list)
    stdin: str | None = None
    """The text of a here-document."""
    variables: list[str] = field(default_factory=list)
    """Those set in front of it, as NAME=VALUE."""


@lru_cache(maxsize=64)
def split_commands(source: str) -> tuple[list[Command], bool]:
    """Returns the commands in running order, and whether all the text could be parsed. They are cached: do not edit."""
    root = Parser(_BASH).parse(source.encode(errors="replace")).root_node
    return list(_Walk().commands(root)), not root.has_error


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


class _Walk:
    def __init__(self) -> None:
        self._variables: dict[str, str] = {}

    def commands(self, node: Node) -> Iterator[Command]:
        kind = node.type
        if kind == "command":
            yield from self._simple(node)
        elif kind == "redirected_statement":
            body = node.child_by_field_name("body")
            commands = list(self.commands(body) if body else ()) or [Command()]
            redirected = commands[-1]
            for child in node.named_children:
                if child != body:
                    commands += self._redirect(child, redirected)
            yield from commands
        elif kind == "file_redirect":  # where the text has errors
            command = Command()
            yield from [*self._redirect(node, command), command]
        elif kind == "subshell":
            inner = [one for child in node.named_children for one in self.commands(child)]
            moves = any(one.words[:1] == ["cd"] for one in inner)  # which holds only inside it
            yield from [Command(["pushd", "."]), *inner, Command(["popd"])] if moves else inner
        elif kind != "comment":
            if kind in ("variable_assignment", "for_statement"):
                self._note_variable(node)
            for child in node.named_children:
                yield from self.commands(child)

    def _note_variable(self, node: Node) -> None:
        if name := node.child_by_field_name("name" if node.type == "variable_assignment" else "variable"):
            values = [self._word(value) for value in node.children_by_field_name("value")]
            if len(values) == 1 and len(values[0]) <= _LONGEST_VALUE:
                self._variables[_text(name)] = f"$TMPDIR/{_text(name)}" if "mktemp" in values[0] else values[0]
            else:
                self._variables.pop(_text(name), None)

    def _simple(self, node: Node) -> Iterator[Command]:
        command = Command()
        for child in node.named_children:
            if child.type in _REDIRECTS:
                yield from self._redirect(child, command)
                continue
            if child.named_child_count:
                yield from self._substituted(child)
            if child.type == "variable_assignment":
                command.variables.append(_text(child))
            else:
                command.words.append(self._word(child))
        yield command

    def _substituted(self, node: Node) -> Iterator[Command]:
        for child in node.named_children:
            if node.type in _SUBSTITUTIONS:
                yield from self.commands(child)
            elif child.named_child_count:
                yield from self._substituted(child)

    def _redirect(self, node: Node, command: Command) -> list[Command]:
        """Gives the commands that the grammar nests inside the redirection."""
        nested: list[Command] = []
        if node.type == "file_redirect":
            operator = next((child.type for child in node.children if not child.is_named), "")
            targets = node.children_by_field_name("destination")
            nested += [one for target in targets for one in self._substituted(target)]
            file, *more = [self._word(target) for target in targets] or ["-"]
            command.words += more
            is_file = not _NOT_FILES.fullmatch(file)
            if is_file and ">" in operator:
                command.outputs.append((file, ">>" in operator))
            elif is_file:
                command.inputs.append(file)
        elif node.type == "herestring_redirect":
            command.stdin = " ".join(map(self._word, node.named_children))
        else:
            for child in node.named_children:
                if child.type == "heredoc_body":
                    command.stdin = _text(child)
                elif child.type in _REDIRECTS:
                    nested += self._redirect(child, nested[-1] if nested else command)
                elif child.type in ("word", "string", "raw_string"):
                    command.words.append(self._word(child))
                else:
                    nested += self.commands(child)
        return nested

    def _word(self, node: Node) -> str:
        kind = node.type
        if kind in ("concatenation", "command_name"):
            return "".join(map(self._word, node.children))
        text = _text(node)
        if kind == "word":
            return re.sub(r"\\(.)", r"\1", text) if "\\" in text else text
        if kind == "raw_string":
            return text[1:-1]
        if kind == "string":
            return re.sub(r'\\(["\\$`])|\$\{?(\w+)\}?', self._in_quotes, text[1:-1])
        if kind in ("simple_expansion", "expansion"):
            return self._variables.get(text.strip("${}"), text)
        return text[2:-1].replace("\\n", "\n") if kind == "ansi_c_string" else text

    def _in_quotes(self, found: re.Match[str]) -> str:
        return found[1] or self._variables.get(found[2], found[0])


def operands(arguments: Sequence[str], with_values: Container[str] = ()) -> list[str]:
    found: list[str] = []
    words = iter(arguments)
    for word in words:
        if word == "--":
            found += words
        elif word in with_values:
            next(words, None)
        elif not word.startswith("-"):
            found.append(word)
    return found


def has_flag(arguments: Sequence[str], letters: str, *long: str) -> bool:
    """Letters may be bundled, as in -rf."""
    return any(
        word.partition("=")[0] in long
        or (word[:1] == "-" and word[1:2] != "-" and any(letter in word.partition(".")[0] for letter in letters))
        for word in arguments
    )


def value_of(arguments: Sequence[str], *names: str) -> str | None:
    for word, following in pairwise([*arguments, ""]):
        name, equals, value = word.partition("=")
        if word in names:
            return following
        if equals and name in names:
            return value
        if word[:2] in names:
            return word[2:]
    return None


def after_options(arguments: Sequence[str], with_values: Container[str] = ()) -> list[str]:
    """Returns the words from the first operand on: the command that a wrapper runs, or a subcommand."""
    position = 0
    while position < len(arguments) and arguments[position].startswith("-"):
        position += 2 if arguments[position] in with_values else 1
    return list(arguments[position:])


def wrapped_command(name: str, arguments: list[str]) -> list[str] | None:
    """Returns the command that a wrapper such as sudo or uv run runs, or None if the program is no wrapper."""
    action, *rest = after_options(arguments, _RUNNER_VALUES) or [""]
    if name == "rtk":  # it shortens a command's output, and has a few commands of its own
        inner = rest if action in ("proxy", "err", "test", "summary") else [_RTK_COMMANDS.get(action, action), *rest]
    elif name in _WRAPPERS:
        inner = after_options(arguments, _WRAPPERS[name])
    elif _RUNNERS.fullmatch(f"{name} {action}"):
        is_parted = name in _PARTED and "--" in rest
        inner = rest[rest.index("--") + 1 :] if is_parted else after_options(rest, _RUNNER_VALUES)
    elif (name, action) in (("yarn", "workspace"), ("direnv", "exec")):
        inner = [name, *rest[1:]] if name == "yarn" else rest[1:]
    else:
        return None
    if name.endswith("timeout"):
        inner = inner[1:]
    while inner and re.match(r"\w+=", inner[0]):
        inner = inner[1:]
    return [*inner, "{}"] if inner and name in ("xargs", "parallel") and "{}" not in inner else inner


def remote_command(name: str, arguments: list[str]) -> list[str]:
    """Returns the command that ssh, docker exec or kubectl exec runs elsewhere."""
    if name == "ssh":
        inner = after_options(after_options(arguments, _SSH_VALUES)[1:], _SSH_VALUES)
        return ["sh", "-c", " ".join(inner)] if inner else []
    if name in ("kubectl", "oc") and "exec" in arguments and "--" in arguments:
        return arguments[arguments.index("--") + 1 :]
    if name in ("docker", "podman", "docker-compose") and "exec" in arguments[:4]:
        return after_options(arguments[arguments.index("exec") + 1 :], _EXEC_VALUES)[1:]
    return []
