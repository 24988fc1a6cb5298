"""Quotes and parses overrides with Hydra's grammar, and lists the values of each sweep."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, IntervalSweep, Override, RangeSweep
from hydra.errors import HydraException

from symexp.config.composer import Composer, quoted
from symexp.core.errors import UsageError
from symexp.io.secrets import KEY_ADVICE, is_secret, refuse_known_keys

# A quotation mark opens a string only at the start of an item, so l'été is plain text.
_TOKEN = re.compile(r"""(?<![^,\[({:=\s])(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|\\.|.""", re.DOTALL)
_CONTAINER = re.compile(r"(\[|\{|(?:choice|glob|sort|shuffle|tag|str)\s*\()(.*)([\]})])", re.DOTALL)
_LABEL = re.compile(r"\s*[^:]*:|")
_ARGUMENT = re.compile(r"\s*[a-z_]+\s*=|")
_CALL = re.compile(r"[a-z_]+\(.*", re.DOTALL)
_ESCAPED = re.compile(r"\\([\\()\[\]{}:=, \t])")


def parsed(line: str) -> Override | None:
    try:
        return OverridesParser.create().parse_overrides([line])[0]
    except HydraException:
        return None


def with_quotes(text: str, *, is_name: bool) -> str:
    """Whatever Hydra reads already stays as it is. So does what looks like a slip in its syntax, unless `is_name`."""
    if parsed(f"key={text}"):
        return text
    return ",".join(_item(item.strip(), is_name) for item in _items(text))


def _item(text: str, is_name: bool) -> str:
    if parsed(f"key={text}") or text.startswith(("'", '"')):
        return text
    if container := _CONTAINER.fullmatch(text):
        opening, inside, closing = container.groups()
        items = []
        for item in _items(inside):
            label = None if opening == "[" else (_LABEL if opening == "{" else _ARGUMENT).match(item)
            at = label.end() if label else 0
            items.append(item[:at] + _item(item[at:].strip(), is_name))
        return opening + ",".join(items) + closing
    looks_like_syntax = text.startswith(("[", "{")) or _CALL.match(text)
    has_bare_comma = "," in _TOKEN.findall(text)
    if has_bare_comma or (looks_like_syntax and not is_name):
        return text
    return quoted(_ESCAPED.sub(r"\1", text))


def _items(text: str) -> list[str]:
    """Split at the commas that are outside quotes and brackets."""
    items, depth = [""], 0
    for token in _TOKEN.findall(text):
        if token in ("(", "[", "{"):
            depth += 1
        elif token in (")", "]", "}"):
            depth = max(0, depth - 1)
        if token == "," and not depth:
            items.append("")
        else:
            items[-1] += token
    return items


_LARGEST_SWEEP = 10_000_000
_FREE_TEXT = "prompt.strategy"
_NAMES = ("out", "name", "label", "path", "ids", "split", "dir")


@dataclass(frozen=True)
class Axis:
    """One override. It has several values if it is a sweep."""

    key: str
    prefix: str
    values: Sequence[str | None]
    swept: bool
    written: str | None = None
    """A sweep that Hydra must read as it was written, since a sweeper such as Optuna's tells their kinds apart."""
    is_interval: bool = False

    @property
    def section(self) -> str:
        """The top-level key that it sets."""
        return re.split(r"[./@]", self.key)[0]

    @property
    def sweeps_seed(self) -> bool:
        return self.key == "seed" and self.swept

    def line(self, value: str | None) -> str:
        return f"{self.prefix}{self.key}" if value is None else f"{self.prefix}{self.key}={value}"

    @property
    def first(self) -> str:
        return self.line(self.values[0])

    @property
    def whole(self) -> str:
        """The override with all its values, in words that Hydra's grammar takes."""
        return self.line(self.written or ",".join(map(str, self.values))) if self.swept else self.first


def parse_axes(lines: Sequence[str], composer: Composer) -> list[Axis]:
    refuse_known_keys(lines)  # first, since Hydra's errors quote an override
    axes = [_axis(line, composer) for line in lines]
    keys = [axis.key for axis in axes if axis.prefix != "~"]
    for key in keys:
        if keys.count(key) > 1 and any(axis.swept for axis in axes if axis.key == key):
            raise UsageError(f"{key} is given twice. Give it once, with all its values: {key}=a,b.")
    return axes


def _axis(line: str, composer: Composer) -> Axis:
    name, equals, typed = line.partition("=")
    key = name.lstrip("+~")
    if is_secret(key, typed):
        raise UsageError(f"{key} would write a key to disk. {KEY_ADVICE}")
    is_name = key.rpartition(".")[2] in _NAMES
    text = with_quotes(typed, is_name=is_name)
    if key == "export" and re.fullmatch(r"\w+(,\w+)+", text):  # a list of formats, and no sweep
        text = f"[{text}]"
    override = _parse(name + equals + text, name)
    prefix = name.removesuffix(key)
    if key in ("model.params", "agent.gate") or key.startswith("model.params."):
        prefix = prefix if prefix == "~" else "++"  # any parameter may be new, and any agent may be gated
    elif key == "experiment":
        prefix = prefix.strip("+")
    if not override.is_sweep_override():
        if is_name and isinstance(override.value(), int | float):
            text = f"'{text}'"  # as a number, 1.10 would become 1.1
        return Axis(key, prefix, [text if "=" in line else None], swept=False)
    if key == _FREE_TEXT and re.search(r"(?<!['\"]),\s", typed) and not typed.startswith(("'", '"')):
        raise UsageError(f"A comma would split {key} into a sweep. {_quoting_advice(name)}")
    if isinstance(interval := override.value(), IntervalSweep):
        return Axis(key, prefix, [str(interval.start)], swept=True, written=text, is_interval=True)
    values = _sweep_values(override, composer)
    if not values:
        options = f" The options are: {', '.join(composer.all_options(key))}." if composer.is_group(key) else ""
        raise UsageError(f"{line} matches nothing.{options or ' Give a sweep with at least one value.'}")
    return Axis(key, prefix, values, swept=True, written=text if override.is_range_sweep() else None)


def _parse(line: str, name: str) -> Override:
    if override := parsed(line):
        return override
    # The value is not repeated, in case it holds a key.
    if "=" not in line:
        raise UsageError(f"{line[:12]!r} is not an override. Write KEY=VALUE, as in agent=llm.")
    raise UsageError(f"The value of {name} cannot be parsed. {_quoting_advice(name)}")


def _quoting_advice(name: str) -> str:
    return f"""Text with commas, brackets or the like needs two sets of quotes: '{name}="some, text"'."""


def _sweep_values(override: Override, composer: Composer) -> list[str]:
    key, sweep = override.key_or_group, override.value()
    if isinstance(sweep, Glob):
        if not composer.is_group(key):
            raise UsageError(f"glob() picks options of a config group, and {key} is not one. List the values.")
        nested = any("/" in pattern for pattern in sweep.include)
        options = sweep.filter(composer.all_options(key) if nested else composer.options(key))
        return [with_quotes(option, is_name=True) for option in options]
    if isinstance(sweep, RangeSweep):
        span = (sweep.stop or 0) - (sweep.start or 0)
        if not sweep.step or span / sweep.step > _LARGEST_SWEEP:
            raise UsageError(f"The range for {key} has more than {_LARGEST_SWEEP:,} values. Narrow it.")
        return list(override.sweep_string_iterator())
    return [with_quotes(value, is_name=True) for value in override.sweep_string_iterator()]  # choice() drops quotes
