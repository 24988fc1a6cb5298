"""Finds, resolves and compares the paths in a log, whose working folder may be unknown."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from symexp.audit.json_values import embedded, items, text, word

_TEMPORARY = re.compile(
    r"(/private)?(/tmp|/var/tmp|/var/folders|/dev/shm)(/|$)|\$\{?(TMPDIR|TMP|TEMP)\b|.*/AppData/Local/Temp(/|$)"
)
_DRIVE = re.compile(r"[A-Za-z]:[\\/]")
_HOME = re.compile(r"(/home/[^/]+|(/[A-Za-z]:)?/Users/[^/]+|/root)(?=/)")
_HERE = re.compile(r"(\$PWD|\$\{PWD\}|\$\(pwd\)|`pwd`)(?=/|$)")
_MOST_FOLDERS = 64
_TOKEN = re.compile(r"[\w./@+~-]+")
# It starts on a line feed, which is found much faster than a line's start.
_QUOTED_FILE = re.compile(
    r"\n(?:(?:\+\+\+ b/|==> )([^\s:]+)|([^\s:]+\.\w+)(?::(?! Error\b| No such| Permission).|-\d+-))"
)
_LONG_ENTRY = re.compile(r"[-dlbcps][-rwxsStT]{9}\S*(?:\s+\S+){7}\s(.+?)(?: -> .*)?$")
_MARKED_ENTRY = re.compile(r"(?:\[(?:FILE|DIR)\]|-) (.+?)(?: +\(?[\d.]+ (?:[KMGT]?B|bytes)\)?)?$")


@lru_cache(maxsize=1 << 14)
def resolve(folder: str, path: str) -> str:
    if _DRIVE.match(path):
        path = "/" + path.replace("\\", "/")
    elif path.startswith(("$HOME/", "${HOME}/")) or path in ("$HOME", "${HOME}"):
        path = "~/" + path.partition("/")[2]
    elif here := _HERE.match(path):
        return resolve(folder, f".{path[here.end() :]}")
    elif not path.startswith(("/", "~", "$")):
        path = posixpath.join(resolve("", folder) if _DRIVE.match(folder) else folder, path)
    return posixpath.normpath(path) if path else ""


def base(path: str) -> str:
    return path.rpartition("/")[2]


def same(first: str, second: str) -> bool:
    """A relative path is the same as any that ends in it."""
    if first == second or first.endswith(f"/{second}") or second.endswith(f"/{first}"):
        return True
    return "~" in (first[:1], second[:1]) and _from_home(first) == _from_home(second)


def _from_home(path: str) -> str:
    home = _HOME.match(path)
    return "~" + path[home.end() :] if home else path


def with_parents(path: str) -> Iterator[str]:
    for _ in range(_MOST_FOLDERS):
        if not path:
            return
        yield path
        path = path.rpartition("/")[0]


def is_temporary(path: str) -> bool:
    return _TEMPORARY.match(path) is not None


class PathSet:
    """A set in which a path is found under any spelling that is the `same`."""

    def __init__(self) -> None:
        self._by_base: dict[str, set[str]] = {}

    def add(self, path: str) -> None:
        self._by_base.setdefault(path.rpartition("/")[2], set()).add(path)

    def update(self, paths: Iterable[str]) -> None:
        for path in paths:
            self.add(path)

    def discard(self, path: str) -> None:
        self._by_base.get(base(path), set()).difference_update(self.matches(path))

    def matches(self, path: str) -> list[str]:
        known = self._by_base.get(base(path), ())
        return [path] if path in known else sorted(one for one in known if same(one, path))

    def __contains__(self, path: str) -> bool:
        known = self._by_base.get(path.rpartition("/")[2])
        return known is not None and (path in known or any(same(one, path) for one in known))

    def count_under(self, folder: str) -> int:
        name = f"{base(folder)}/"
        inside = (one for known in self._by_base.values() for one in known if name in one)
        return sum(any(same(parent, folder) for parent in with_parents(one.rpartition("/")[0])) for one in inside)

    def holds(self, path: str) -> bool:
        """Tells whether the set has the path, or a folder that it is in."""
        return bool(self._by_base) and any(map(self.__contains__, with_parents(path)))


def tokens(text: str) -> list[str]:
    return [token.strip(".") for token in _TOKEN.findall(text.replace("\\n", " "))]


def quoted_files(output: str) -> set[str]:
    """Returns the files of which the output shows lines, as a search or a diff does."""
    return {resolve("", one or other) for one, other in set(_QUOTED_FILE.findall(f"\n{output}"))}


def entries(output: str, folder: str) -> Iterator[tuple[str, bool]]:
    """Yields each path in a listing of the folder, and whether what that holds is listed too."""
    if isinstance(data := embedded(output), list):
        yield from _tree(data, folder)
        return
    if isinstance(data, dict):
        for value in data.values():
            yield from entries(text(value), folder) if isinstance(value, str | dict) else _tree(items(value), folder)
        return
    lines = output.strip().split("\n")
    for line in map(str.strip, lines):
        marked = _LONG_ENTRY.match(line) or _MARKED_ENTRY.match(line)
        # Without a mark, a line may be one name with spaces in it, or several names.
        names = [marked[1]] if marked else [line, *(line.split() if len(lines) == 1 else line.split()[-1:])]
        for name in dict.fromkeys(one.rstrip("*/@") for one in names):
            if name and "/" not in name:
                yield resolve(folder, name), False


def _tree(nodes: list[object], folder: str) -> Iterator[tuple[str, bool]]:
    for node in nodes:
        fields = node if isinstance(node, dict) else {"name": node}
        if name := word(fields.get("name") or fields.get("path")):
            path = resolve(folder, name)
            yield path, isinstance(fields.get("children"), list)
            yield from _tree(items(fields.get("children")), path)
