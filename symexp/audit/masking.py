"""Hides what looks like a secret, before text is quoted or logged."""

import os
import re
from collections.abc import Iterable
from typing import Any

from symexp.core.secrets import names_a_secret

MASK = "[masked]"
_SHORTEST_KNOWN = 8
_NAME = (
    r"(?:api[_-]?key|(?:access|secret|private)[_-]?key(?:[_-]?id)?|secret|passw(?:or)?d|passphrase|token|credentials?)"
)
_QUOTE = r"""\\?["']"""
# Each pattern's one group is the secret.
_SECRETS = re.compile(
    "|".join(
        [
            r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----(?:[^-]|-(?!----))*+(?:-----END [A-Z ]{0,30}-----)?)",
            r"(?<![\w-])((?:[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|npm_|pypi-|gsk_|xai-|AIza|ya29\.)[\w-]{16,})",
            r"\b((?:AKIA|ASIA)[A-Z0-9]{16})\b",
            r"(?<![\w-])(eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*)",
            r"(?i:\bbearer|authorization\W{1,6}(?:basic|token)) +([\w.~+/=-]{8,})",
            r"://[^\s/:@]{0,100}:([^\s/@]{1,200})@",
            r"\s(?:-u|--user) +[\"']?[^\s:]{1,100}:([^\s\"']+)",
            r"\bmysql\w* [^\n|;]{0,200}?(?<= )-p[\"']?([^\s\"']+)",
            rf"(?i:--(?:\w{{1,20}}-)?{_NAME}) +[\"']?([^\s\"'-][^\s\"']*)",
            rf"(?i:{_NAME}|cookie|(?-i:_KEY|_PWD|_PASS))(?:{_QUOTE})? ?[:=] ?{_QUOTE}([^\"'\\\n]{{1,500}})",
            rf"(?i:{_NAME}|cookie|(?-i:_KEY|_PWD|_PASS))(?:=|: )([^\s\"'\\&,;=]{{4,}})",
        ]
    )
)


class Masker:
    def __init__(self, known: Iterable[str] = ()) -> None:
        """Besides `known`, it knows the values of the environment's variables that are named like secrets."""
        in_environment = (value for name, value in os.environ.items() if names_a_secret(name))
        values = {*filter(None, known), *(value for value in in_environment if len(value) >= _SHORTEST_KNOWN)}
        self._known = sorted(values, key=len, reverse=True)

    def text(self, text: str) -> str:
        for value in self._known:
            text = text.replace(value, MASK)
        return _SECRETS.sub(_hide, text)

    def data(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: MASK if _holds_secret(key, item) else self.data(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.data(item) for item in value]
        return self.text(value) if isinstance(value, str) else value


def _holds_secret(key: str, value: object) -> bool:
    """A bare `key` or `issue_key` names a record, and the audit needs it."""
    return isinstance(value, str | int) and bool(re.search(rf"({_NAME}|authorization|cookie)$", key, re.IGNORECASE))


def _hide(found: re.Match[str]) -> str:
    start, end = found.span(found.lastindex or 0)
    return found.string[found.start() : start] + MASK + found.string[end : found.end()]
