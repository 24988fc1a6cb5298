"""Tells the effect of Python code from its syntax tree."""

import ast
import re
import shlex
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from symexp.audit.effects.names import vocabulary
from symexp.audit.effects.parts import Change, Effect, How, Part
from symexp.audit.effects.paths import resolve
from symexp.audit.effects.sql import looks_like_sql, sql_parts

_MOST_PARSED = 200_000
_MOST_SCRIPTS = 16  # an agent runs the same script again and again
_UNSEEN = "$unknown"
_FUNCTIONS = {
    **dict.fromkeys(("os.remove", "os.unlink", "os.rmdir", "os.removedirs", "shutil.rmtree"), How.DELETE),
    **dict.fromkeys(("os.mkdir", "os.makedirs", "shutil.make_archive"), How.CREATE),
    **dict.fromkeys(("os.chmod", "os.chown", "os.utime", "os.truncate"), How.ALTER),
}
_COPIES = vocabulary("""
    shutil.copy shutil.copy2 shutil.copyfile shutil.copytree shutil.move os.rename os.replace os.symlink os.link
    urllib.request.urlretrieve shutil.unpack_archive
""")
_PATH_METHODS = {
    **dict.fromkeys(("write_text", "write_bytes"), How.WRITE),
    **dict.fromkeys(("unlink", "rmdir"), How.DELETE),
    **dict.fromkeys(("mkdir", "touch", "symlink_to"), How.CREATE),
    "chmod": How.ALTER,
}
_SAVES = vocabulary(
    "to_csv to_json to_parquet to_excel to_pickle savefig save savez savetxt writeto extractall imwrite"
)
_OPAQUE = vocabulary("""
    exec eval save delete commit bulk_create put post patch send sendmail kill call_command execute_from_command_line
    rename executescript to_sql drop_all create_all insert_one insert_many update_one update_many delete_one delete_many
    create get_or_create update_or_create bulk_update run_path run_module put_object delete_object
""")
_WORTH_PARSING = vocabulary("""
    open tempfile subprocess system popen shutil fileinput read_text makedirs truncate chown utime link symlink
    urlretrieve
""").union(_PATH_METHODS, _SAVES, _OPAQUE)
_ALSO_WORTH_PARSING = re.compile(r"\b(execute|remove|os\.replace\b)")
_WORD = re.compile(r"\w+")
_IMPORT = re.compile(r"(?:^|;)[ \t]*(?:from|import)[ \t]+(\w+)", re.MULTILINE)
_CHECKS = re.compile(r"^[ \t]*assert\b|\b(pytest|unittest)\.main\(|\bdoctest\.", re.MULTILINE)
_ELSEWHERE = re.compile(r"\b(mkdtemp|TemporaryDirectory|NamedTemporaryFile|mkstemp|gettempdir|tmp_path|tmpdir)\b")

Shell = Callable[[str, str], Sequence[Part]]


def python_parts(code: str, folder: str, shell: Shell) -> list[Part]:
    """Returns what the code does, in order. The last part is the run itself."""
    run, may_act = _glance(code)
    if not may_act:
        return [run]
    try:
        if len(code) <= _MOST_PARSED:
            parts = list(_Code(code, folder, shell).parts())
            edits = any(change.how is How.EDIT for part in parts for change in part.changes)
            return parts if edits else [*parts, run]  # an edit's asserts guard the edit, and check nothing
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        pass
    return [Part(Effect.UNKNOWN, "Python that cannot be parsed")]


@lru_cache(maxsize=_MOST_SCRIPTS)
def _glance(code: str) -> tuple[Part, bool]:
    """Returns the part for the run itself, and whether the code may do more than print."""
    imports = tuple(dict.fromkeys(_IMPORT.findall(code)))
    may_act = not _WORTH_PARSING.isdisjoint(_WORD.findall(code))
    if not may_act and any(cue in code for cue in ("execute", "remove", "os.replace")):  # quicker than the pattern
        may_act = _ALSO_WORTH_PARSING.search(code) is not None
    if any(cue in code for cue in ("assert", ".main(", "doctest.")) and _CHECKS.search(code):
        return Part(Effect.VERIFY, "Python that asserts", imports=imports), may_act
    return Part(Effect.READ, "Python that only prints", imports=imports), may_act


@lru_cache(maxsize=_MOST_SCRIPTS)
def _nodes(code: str) -> list[ast.AST]:
    """Returns the calls, assignments and imports."""
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(code)
    return [node for node in ast.walk(tree) if isinstance(node, (ast.Call, ast.Assign, ast.Import, ast.ImportFrom))]


class _Code:
    def __init__(self, code: str, folder: str, shell: Shell) -> None:
        self._folder, self._shell = folder, shell
        self._uses_temporary = _ELSEWHERE.search(code) is not None
        self._opened: set[str] = set()
        self._database = ""
        self._calls: list[ast.Call] = []
        self._values: dict[str, ast.expr] = {}
        self._aliases: dict[str, str] = {}
        for node in _nodes(code):
            if isinstance(node, ast.Call):
                self._calls.append(node)
            elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
                self._values.setdefault(node.targets[0].id, node.value)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                module = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                self._aliases.update({one.asname or one.name: module + one.name for one in node.names})
        self._calls.sort(key=lambda call: (call.end_lineno, call.end_col_offset))  # an argument runs before its call

    def parts(self) -> Iterator[Part]:
        for call in self._calls:
            name = self._dotted(call.func)
            if name == "os.chdir":
                self._folder = self._path(next(iter(call.args), None))
            elif changes := tuple(self._changes(call, name)):
                yield Part(Effect.MUTATE, f"Python {name.lstrip('.')}()", changes)
            else:
                yield from self._other_effects(call, name)
        if self._opened:
            yield Part(Effect.READ, "Python that only prints", reads=tuple(sorted(self._opened)))

    def _changes(self, call: ast.Call, name: str) -> Iterator[Change]:
        method = name.rpartition(".")[2]
        first, second, *_ = *call.args, None, None
        owner = call.func.value if isinstance(call.func, ast.Attribute) else None
        keywords = {one.arg: one.value for one in call.keywords}
        if name in _FUNCTIONS:
            yield Change(self._path(first), _FUNCTIONS[name], is_whole=name == "shutil.rmtree")
        elif name.startswith("tempfile.") and not method.startswith("get"):
            yield Change("$TMPDIR/new", How.CREATE)
        elif name in _COPIES:
            origin = self._path(first) if method in ("move", "rename", "replace") else ""
            if origin:
                yield Change(origin, How.ALTER)
            is_whole = method in ("copytree", "unpack_archive")
            yield Change(self._path(second), How.WRITE, origin=origin, is_whole=is_whole)
        elif method in _PATH_METHODS:
            yield self._written(self._path(owner), _PATH_METHODS[method])
        elif method == "read_text":
            self._opened.add(self._path(owner))
        elif name.startswith("fileinput.") and "inplace" in keywords:
            yield Change(self._path(first), How.EDIT)
        elif method in _SAVES and first is not None and self._text(first) != _UNSEEN:
            yield Change(self._path(first), How.WRITE)
        elif method == "open":
            on_path = owner is not None and second is None and re.fullmatch(r"[rwaxbt+]{1,3}", self._text(first))
            file, mode = (owner, first) if on_path else (first or owner, second)
            letters = self._text(keywords.get("mode") or mode or ast.Constant("r"))
            if not set(letters) & set("wax+"):
                self._opened.add(self._path(file))
            else:
                yield self._written(self._path(file), How.APPEND if "a" in letters else How.WRITE)

    def _written(self, path: str, how: How) -> Change:
        """What the code opens only to rewrite is not shown to the agent."""
        if how is How.WRITE and path in self._opened:
            self._opened.remove(path)
            return Change(path, How.EDIT)
        return Change(path, how)

    def _other_effects(self, call: ast.Call, name: str) -> Iterator[Part]:
        method, first = name.rpartition(".")[2], next(iter(call.args), None)
        if name.startswith("subprocess.") or name in ("os.system", "os.popen"):
            first = self._values.get(first.id) if isinstance(first, ast.Name) else first
            words = [self._text(one) for one in first.elts] if isinstance(first, ast.List | ast.Tuple) else None
            yield from self._shell(shlex.join(words) if words else self._text(first), self._folder)
        elif method.startswith("execute") and looks_like_sql(statement := self._text(first)):
            yield from (part._replace(database=self._database) for part in sql_parts(statement))
        elif method == "connect":
            self._database = ":memory:" if self._text(first) == ":memory:" else self._path(first)
        elif name.startswith(("requests.", "httpx.")) and method in ("post", "put", "patch", "delete"):
            yield Part(Effect.MUTATE, f"Python {name}()", is_api=True)
        elif (method in _OPAQUE and "mock" not in name) or method.startswith("execute") or (first and method in _SAVES):
            yield Part(Effect.UNKNOWN, f"Python {name.lstrip('.')}()")

    def _dotted(self, node: ast.expr) -> str:
        if isinstance(node, ast.Attribute):
            return f"{self._dotted(node.value)}.{node.attr}"
        return self._aliases.get(node.id, node.id) if isinstance(node, ast.Name) else ""

    def _path(self, node: ast.expr | None) -> str:
        text = self._text(node)
        return f"$TMPDIR/{text}" if self._uses_temporary and text.startswith(_UNSEEN) else resolve(self._folder, text)

    def _text(self, node: ast.expr | None, reach: int = 60) -> str:
        """`reach` bounds the work, since variables may refer to each other."""
        if reach <= 0:
            return _UNSEEN
        if isinstance(node, ast.Constant):
            return node.value if isinstance(node.value, str) else _UNSEEN
        if isinstance(node, ast.Name):
            return self._text(self._values.get(node.id), reach - 1)
        if isinstance(node, ast.FormattedValue):
            return self._text(node.value, reach - 1)
        if isinstance(node, ast.Attribute) and self._dotted(node) == "sys.executable":
            return "python"
        pieces, joint = [], ""
        if isinstance(node, ast.JoinedStr):
            pieces = node.values
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Div):
            pieces, joint = [node.left, node.right], "/" if isinstance(node.op, ast.Div) else ""
        elif isinstance(node, ast.Call) and self._dotted(node.func).endswith(("Path", "path.join", "abspath", "str")):
            pieces, joint = node.args, "/"
        return joint.join(self._text(piece, (reach - 1) // len(pieces)) for piece in pieces) or _UNSEEN
