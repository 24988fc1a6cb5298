"""What a model's name says of it. Names are as litellm reads them: provider/model."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from symexp.models.served.library import load_litellm
from symexp.models.spec import ModelSpec

_SELF_HOSTED = ("hosted_vllm", "ollama", "ollama_chat", "lm_studio", "llamafile")
# litellm prices these, and translates their parameters.
_MADE_BY_OPENAI = re.compile(
    r"(^|/)(gpt-(?!oss)|o\d|chatgpt|ft:|codex|computer-use|responses/|(chat|daybreak.*)-latest)"
)
_VERSIONS = {
    "gpt": r"gpt-(\d)(?!\d)(?:\.(\d+))?",
    "claude": r"claude-[a-z]+-(\d{1,2})(?!\d)(?:[-.](\d{1,2})(?!\d))?",
    "gemini": r"gemini-(\d+)(?:\.(\d+))?",
}


def has_provider(name: str) -> bool:
    prefix, slash, _ = name.partition("/")
    return bool(slash) and (prefix in ("openai", "hosted_vllm") or _is_provider(prefix))


def provider_of(name: str) -> str:
    return litellm_name(name).partition("/")[0]


def litellm_name(name: str) -> str:
    """A name without a provider belongs to an OpenAI-compatible server."""
    return name if has_provider(name) else f"openai/{name}"


def is_self_hosted(spec: ModelSpec) -> bool:
    provider, _, model = litellm_name(spec.model_id).partition("/")
    is_compatible = provider == "openai" and spec.api_base is not None and not _MADE_BY_OPENAI.search(model)
    return is_compatible or provider in _SELF_HOSTED


def version_of(name: str, family: str) -> tuple[int, int] | None:
    """Returns the version in the name of a gpt, claude or gemini model, such as (5, 6). None for another family."""
    found = re.search(_VERSIONS[family], name)
    return (int(found[1]), int(found[2] or 0)) if found else None


def is_at_least(spec: ModelSpec, family: str, *version: int) -> bool:
    """Goes by the name, so that a model which is newer than litellm's table is treated as its family's newest."""
    return (version_of(spec.base_model or spec.model_id, family) or ()) >= version


@cache
def _is_provider(prefix: str) -> bool:
    """Names such as Qwen/Qwen3-8B are ruled out without importing litellm, by the file that lists its providers."""
    package = find_spec("litellm")
    listing = Path((package and package.origin) or ".").parent / "types" / "utils.py"
    if listing.is_file() and f'"{prefix}"'.encode() not in listing.read_bytes():
        return False
    return prefix in load_litellm().provider_list
