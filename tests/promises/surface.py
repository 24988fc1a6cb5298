"""`python -m tests.promises.surface` prints all that users' programs may rest on, a line for each."""

import dataclasses
import inspect
from unittest.mock import patch

import gymnasium
import typer

import symexp
import symexp.gym
from symexp.analysis.options import _flatten
from symexp.audit.hook.command import HookOptions
from symexp.cli import app
from symexp.config.arguments import make_parser
from symexp.config.composer import Composer
from symexp.config.sweeps import GROUPS
from symexp.core import tool_env
from symexp.core.protocols import Failure, Status
from symexp.integrations import mcp_tools as tools
from symexp.store.schemas import SCHEMAS
from symexp.tasks.grid import env as grid
from symexp.tasks.registry import built_in_tasks
from symexp.tasks.search import puzzles as search


def surface():
    return sorted({*_python(), *_flags(), *_config(), *_tables(), *_players()})


def _python():
    for name in symexp.__all__:
        yield f"python {name}"
        value = getattr(symexp, name)
        if inspect.isfunction(value):
            yield from _parameters(f"python {name}", value)
        if dataclasses.is_dataclass(value):
            yield from _parameters(f"python {name}", value)
        for member, part in _members(value):
            yield f"python {name}.{member}"
            yield from _parameters(f"python {name}.{member}", part) if callable(part) else ()


def _members(value):
    if value is symexp.Task:  # its other members are how the built-in tasks are wired, and may change
        documented = "name version Config rules strategies tools metrics draw make_env reference_agent"
        return [(name, getattr(value, name, None)) for name in documented.split()]
    if not inspect.isclass(value) or dataclasses.is_dataclass(value):
        return []
    return [(name, part) for name, part in vars(value).items() if not name.startswith("_")]


def _parameters(owner, function):
    for place, one in enumerate(inspect.signature(function).parameters.values()):
        position = "" if one.kind is one.KEYWORD_ONLY else f"{place}:"
        default = "" if one.default is one.empty else f"={one.default!r}"
        if one.name != "self":
            yield f"{owner} {position}{str(one).partition(':')[0].partition('=')[0]}{default}"


def _flags():
    for name, command in typer.main.get_command(app).commands.items():
        yield f"command {name}"
        yield from (f"command {name} {word}" for parameter in command.params for word in parameter.opts)
    yield from (f"command run {word}" for action in make_parser()._actions for word in action.option_strings)
    yield from (f"command hook {word}" for action in HookOptions()._actions for word in action.option_strings)


def _config():
    with patch("symexp.config.composer.plugin_config_folders", tuple):
        composer = Composer(None)
    with composer.started():
        yield from (f"key {key}" for key in composer.compose([]) if key != "hydra")
        for group in (*GROUPS, "experiment"):
            yield from (f"option {group}={option}" for option in composer.all_options(group))
        for group in GROUPS:
            for option in composer.all_options(group):
                settings = dict(_flatten({group: composer.compose([f"{group}={option}"])[group]}))
                yield from (f"key {key}" for key in settings if not key.startswith("model.params."))


def _tables():
    yield from (f"column {table}.{field.name} {field.type}" for table, schema in SCHEMAS.items() for field in schema)
    yield from (f"status {status}" for status in (*Status, *Failure))


def _players():
    yield from (f"gymnasium {name}" for name in gymnasium.registry if name.startswith("symexp/"))
    for tool in (tools.START, tools.GIVE_UP, *(tool for task in built_in_tasks() for tool in task.tools)):
        yield f"tool {tool.name}({', '.join(tool.arguments)})"
    for task, module in (("grid", grid), ("search", search), ("tool", tool_env)):
        for name, kind in vars(module).items():
            if name not in ("Bump", "Branch", "Node"):  # parts of a puzzle, which no agent sees
                yield from (f"observation {task} {name}.{field}" for field in getattr(kind, "_fields", ()))


if __name__ == "__main__":
    print("\n".join(surface()))
