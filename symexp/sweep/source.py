"""A hash of the source that a user's class rests on, so that an edit is noticed and a new comment is not."""

import ast
import inspect
import pkgutil
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from symexp.core.errors import UsageError
from symexp.core.ids import digest
from symexp.core.protocols import is_built_in

_LIBRARIES = [Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "platstdlib")]
_IMPORTS = (ast.Import, ast.ImportFrom)
_first_seen: dict[tuple[str, object], str | None] = {}


def target_of(instance: object) -> str:
    return f"{type(instance).__module__}:{type(instance).__qualname__}"


def code_hash(target: str) -> str | None:
    """Returns the hash of a `_target_` as this process first saw it. A later edit does not reach what is imported."""
    if (found := _find(target)) is None:
        return None
    if (target, found) not in _first_seen:
        _first_seen[target, found] = _hash_now(target)
    return _first_seen[target, found]


def refuse_if_edited(target: str) -> None:
    """Call it before each sweep. A notebook would otherwise run a file's old code, and its new workers the new."""
    if (found := _find(target)) is None:
        return
    if not hasattr(_place_of(target)[0], "__file__"):  # a cell's edit is in effect at once
        _first_seen.pop((target, found), None)
    if code_hash(target) != _hash_now(target):
        raise UsageError(
            f"The code of {target} has been edited since this process imported it. Restart Python, or the notebook's "
            "kernel, and run again."
        )


def _find(target: str) -> object:
    """Returns None for what is built in, or has no name by which to find it."""
    with suppress(ImportError, AttributeError, ValueError):
        return None if is_built_in(target) else pkgutil.resolve_name(target)
    return None


def _place_of(target: str) -> tuple[ModuleType, str]:
    """Returns the module of a target that has been imported, and the target's name in it."""
    parts = target.replace(":", ".").split(".")
    depth = next(depth for depth in range(len(parts) - 1, 0, -1) if ".".join(parts[:depth]) in sys.modules)
    return sys.modules[".".join(parts[:depth])], parts[depth]


def _hash_now(target: str) -> str | None:
    module, name = _place_of(target)
    if not hasattr(module, "__file__"):
        return digest(repr(_described(getattr(module, name), module, set())))[:12]
    return _hash_on_disk(module, name)


def _hash_on_disk(module: ModuleType, name: str) -> str | None:
    """Covers the user's modules that this one imports, but only the definitions that the name can reach."""
    file = module.__file__ or ""
    statements: dict[Path, list[ast.stmt]] = {}
    _read(Path(file), module.__package__ or "", module.__name__.partition(".")[0], statements)
    names, kept = {name}, set()
    waiting = [one for own in statements.values() for one in own]
    if module.__name__ == "__main__":  # the rest of a script is what starts the sweep
        waiting = [one for one in waiting if _defined(one) or one not in statements[Path(file)]]
    while reached := [one for one in waiting if not _defined(one) or _defined(one) & names]:
        kept.update(reached)
        waiting = [one for one in waiting if one not in kept]
        names.update(*map(_mentioned, reached))
    texts = ("\n".join(_text(one, names) for one in own if one in kept) for own in statements.values())
    return digest(repr(sorted(filter(None, texts))))[:12] if kept else None


def _read(file: Path, package: str, own_package: str, statements: dict[Path, list[ast.stmt]]) -> None:
    """Adds the top-level statements of this module, and of the user's modules that it imports anywhere."""
    if file in statements or file.suffix != ".py":
        return
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):  # importing it says what is wrong
        return
    statements[file] = [one for one in tree.body if not _is_main_guard(one)]
    for node in (node for one in statements[file] for node in ast.walk(one) if isinstance(node, _IMPORTS)):
        for name in _imported(node, package):
            for found, its_package in _files_of(name, own_package):
                _read(found, its_package, own_package, statements)


def _imported(node: ast.Import | ast.ImportFrom, package: str) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
        return
    with suppress(ImportError):
        module = resolve_name("." * node.level + (node.module or ""), package)
        yield from (f"{module}.{alias.name}" for alias in node.names)


def _files_of(name: str, own_package: str) -> Iterator[tuple[Path, str]]:
    """Yields the files along a dotted name, each with its package, unless they are a library's. It imports nothing."""
    top, *parts = name.split(".")
    try:
        spec = None if top == "symexp" else find_spec(top)
    except (ImportError, ValueError):
        return
    places = [*(spec.submodule_search_locations or filter(None, [spec.has_location and spec.origin]))] if spec else []
    for place in map(Path, places):
        if top != own_package and _is_library(place):
            continue
        for depth in range(len(parts) + 1):
            path, dotted = place.joinpath(*parts[:depth]), [top, *parts[:depth]]
            if (path / "__init__.py").is_file():
                yield path / "__init__.py", ".".join(dotted)
            elif path.with_suffix(".py").is_file():
                yield path.with_suffix(".py"), ".".join(dotted[:-1])


def _is_library(path: Path) -> bool:
    is_installed = bool({"site-packages", "dist-packages"} & set(path.parts))
    return is_installed or any(path.resolve().is_relative_to(folder) for folder in _LIBRARIES)


def _is_main_guard(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'"


def _defined(statement: ast.stmt) -> set[str]:
    """Returns the names that a statement defines, or none if it may do more than that."""
    match statement:
        case ast.ClassDef(name=name) | ast.FunctionDef(name=name, decorator_list=[]):
            return {name}
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return {name}
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            return set(map(_bound_by, aliases))
    return set()


def _bound_by(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _mentioned(statement: ast.stmt) -> Iterator[str]:
    """Yields every name that it might look up, even as an attribute or by `getattr`."""
    for node in ast.walk(statement):
        match node:
            case ast.Name(id=name) | ast.Attribute(attr=name) | ast.Constant(value=str(name)):
                yield name
            case ast.alias(name=name) if node.asname or not isinstance(statement, _IMPORTS):
                yield name


def _text(statement: ast.stmt, names: set[str]) -> str:
    """Returns it without its layout and comments. An import shows only what is used."""
    if isinstance(statement, _IMPORTS):
        used = sorted(ast.unparse(alias) for alias in statement.names if _bound_by(alias) in names)
        return f"{getattr(statement, 'module', '')} {used}"
    return ast.unparse(statement)


def _described(value: Any, notebook: ModuleType, seen: set[int]) -> object:
    """Returns what a class in a notebook rests on, from its objects, since Python keeps no source of a cell's class."""
    if value is None or isinstance(value, str | bytes | int | float):
        return value
    if id(value) in seen:
        return None
    seen = seen | {id(value)}
    parts: Iterable[object] = ()
    if isinstance(value, set | frozenset):
        return sorted(repr(_described(part, notebook, seen)) for part in value)
    if isinstance(value, list | tuple | dict):
        parts = value.items() if isinstance(value, dict) else value
    elif isinstance(value, CodeType):
        used = [vars(notebook).get(name) for name in value.co_names]
        parts = [value.co_code, value.co_names, value.co_consts, used]
    elif isinstance(value, staticmethod | classmethod | property):
        parts = [value.fget if isinstance(value, property) else value.__func__]
    elif (inspect.isclass(value) or inspect.isfunction(value)) and value.__module__ != notebook.__name__:
        is_own = not _is_library(Path(getattr(sys.modules.get(value.__module__), "__file__", None) or _LIBRARIES[0]))
        return value.__name__, is_own and code_hash(f"{value.__module__}:{value.__qualname__}")
    elif inspect.isclass(value):
        parts = [value.__bases__, *(item for item in vars(value).items() if item[0] != "__firstlineno__")]
    elif inspect.isfunction(value):
        closure = inspect.getclosurevars(value).nonlocals
        parts = [value.__code__, value.__defaults__, value.__kwdefaults__, closure]
    return [_described(part, notebook, seen) for part in parts]
