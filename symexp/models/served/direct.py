"""A user's own OpenAI-compatible server, without litellm, whose import and work per call would be the bottleneck."""

import os
import re
import threading
from collections.abc import Mapping
from typing import Any

import httpx2
from pydantic import TypeAdapter

from symexp import __version__
from symexp.core.chat import Request
from symexp.core.ids import canonical
from symexp.core.task import BaseTask
from symexp.models.pricing import Price
from symexp.models.served.endpoint import NO_KEY, ServedBackend
from symexp.models.served.formats.base import Traits
from symexp.models.served.formats.chat import ChatFormat
from symexp.models.served.model import ServedModel, ServerResponse
from symexp.models.served.providers import is_self_hosted, litellm_name, provider_of
from symexp.models.served.transport import Exchange, send_within
from symexp.models.spec import ModelSpec

# Those that such servers take as they are. Any other may be meant for litellm, which then makes the call.
_PARAMS = frozenset(
    {"temperature", "top_p", "top_k", "min_p", "max_tokens", "max_completion_tokens", "min_tokens", "seed", "stop"}
    | {"frequency_penalty", "presence_penalty", "repetition_penalty", "repeat_penalty", "logit_bias"}
    | {"reasoning_effort", "chat_template_kwargs", "response_format", "tools", "tool_choice", "parallel_tool_calls"}
)
_HAS_OWN_RULES = re.compile(r"(^|[/.])(claude|gemini)-")  # on sampling, which hold behind a gateway too
_as_json = TypeAdapter(dict[str, Any]).dump_json  # each request has the whole history, and json.dumps is much slower
_LITELLM_VARIABLES = ("SSL_VERIFY", "SSL_CERTIFICATE", "SSL_SECURITY_LEVEL", "OPENAI_ORGANIZATION")


def can_call_directly(spec: ModelSpec) -> bool:
    if spec.api_base is None or spec.base_model or spec.api_version or not spec.params.keys() <= _PARAMS:
        return False
    is_compatible = provider_of(spec.model_id) in ("openai", "hosted_vllm") and is_self_hosted(spec)
    if not is_compatible or "?" in spec.api_base or any(name in os.environ for name in _LITELLM_VARIABLES):
        return False
    return not _HAS_OWN_RULES.search(spec.model_id)


class DirectBackend(ServedBackend):
    def sampling(self, defaults: Mapping[str, float]) -> dict[str, Any]:
        return self.spec.sampling(defaults)

    def connect(self, task: BaseTask) -> "DirectModel":
        return DirectModel(self.spec, self.sampling(task.sampling), self.price())

    def thinks(self) -> bool:
        return True

    def _usual_price(self) -> None:
        return None


class DirectModel(ServedModel):
    def __init__(self, spec: ModelSpec, sampling: Mapping[str, Any], price: Price | None) -> None:
        super().__init__(spec, sampling, price)
        self._url = f"{(spec.api_base or '').removesuffix('/chat/completions')}/chat/completions"
        self._headers = {
            "authorization": f"Bearer {self._endpoint.key or NO_KEY}",
            "content-type": "application/json",
            "user-agent": f"symexp/{__version__}",
        }
        self._params = {"model": litellm_name(spec.model_id).partition("/")[2], **sampling}
        self._params |= spec.model_dump(include={"service_tier"}, exclude_none=True)
        self._traits = Traits(provider_of(spec.model_id), spec.stream)
        self._tls = httpx2.create_ssl_context()
        self._clients: dict[int, httpx2.Client] = {}

    def _send(self, request: Request) -> ServerResponse:
        body = {**self._params, **self._sampling_of(request), "messages": self._chat_messages(request)}
        if request.tools:
            body["tools"] = [tool.as_function for tool in request.tools]
        if request.max_tokens:
            body[self._limit_name] = request.max_tokens
        url, client = ChatFormat().adapt(self._url, body, request, self._traits), self._client()
        exchange = Exchange(client.build_request("POST", url, content=_as_json(body)))
        send_within(self._endpoint.spec.timeout, client.send, exchange)
        del body["messages"]
        return ServerResponse(exchange, canonical(body), ChatFormat(), body.get(self._limit_name))

    def _client(self) -> httpx2.Client:
        """Returns this thread's own, since a shared one searches all its connections for every request."""
        thread = threading.get_ident()
        if thread not in self._clients:
            timeout = self._endpoint.spec.timeout
            self._clients[thread] = httpx2.Client(headers=self._headers, verify=self._tls, timeout=timeout)
        return self._clients[thread]

    def close(self) -> None:
        while self._clients:
            self._clients.popitem()[1].close()
