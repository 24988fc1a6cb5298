"""Loads litellm, which takes seconds, only when a model is used, and takes over its HTTP traffic.

Its own errors and responses hide, and sometimes invent, what a server said.
"""

import logging
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from symexp.models.served.formats.base import WireFormat
from symexp.models.served.transport import Exchange, send_within

_IMPORTING = threading.Lock()


def load_litellm() -> Any:
    with _IMPORTING:
        return _import()


@cache
def _import() -> Any:
    # Unless told otherwise, litellm fetches two tables from GitHub and reads any .env above its own folder.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    import httpx
    import httpx2
    import litellm

    for library in (httpx, httpx2):  # litellm uses the first, and OpenAI's client the second
        _install_tap(library)
    litellm.suppress_debug_info = True
    # Its log lines can quote a server's response, and a response can echo the key.
    logging.getLogger("LiteLLM").addFilter(lambda _: False)  # Hydra's logging config would undo `disabled`
    warnings.filterwarnings("ignore", "Pydantic serializer warnings")  # and so can these
    return litellm


class Intercepted(BaseException):
    """Ends litellm's part in a call. It is no `Exception`, so that litellm neither retries nor logs it."""


@dataclass
class Tap:
    seconds: float | None = None
    """None only builds the request, and sends nothing."""
    prepare: Callable[[Any], tuple[Any, WireFormat | None]] = lambda request: (request, None)
    """Returns the request to send in place of litellm's, and its format if symexp reads that itself."""
    exchanges: list[Exchange] = field(default_factory=list)
    format: WireFormat | None = None

    @property
    def exchange(self) -> Exchange:
        """The one with the prompt. Some providers are also asked for a token, or for a model's details."""
        return max(reversed(self.exchanges), key=_size, default=Exchange())


_active: ContextVar[Tap | None] = ContextVar("tap", default=None)


@contextmanager
def tapped(tap: Tap) -> Iterator[Tap]:
    token = _active.set(tap)
    try:
        yield tap
    finally:
        _active.reset(token)


def _install_tap(library: Any) -> None:
    """Outside `tapped`, httpx behaves as before. litellm builds its clients in too many ways to be handed one."""
    send = library.Client.send

    def tapped_send(client: Any, request: Any, **options: Any) -> Any:
        if (tap := _active.get()) is None:
            return send(client, request, **options)
        if tap.format:  # litellm would try again, and each request must be accounted for
            raise Intercepted
        request.read()
        request, tap.format = tap.prepare(request)
        tap.exchanges.append(exchange := Exchange(request))
        if tap.seconds is None:
            raise Intercepted
        send_within(tap.seconds, partial(send, client), exchange)
        if exchange.error or (tap.format and (exchange.status or 0) < 300):
            raise Intercepted
        headers = {name: value for name, value in exchange.headers.items() if name != "content-encoding"}
        return library.Response(exchange.status, headers=headers, content=exchange.body.encode(), request=request)

    library.Client.send = tapped_send


def _size(exchange: Exchange) -> tuple[bool, int]:
    content = exchange.request.content
    return content.startswith(b"{"), len(content)
