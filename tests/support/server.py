"""A model provider on loopback that speaks the OpenAI, Azure, Anthropic and Gemini formats."""

import json
import socket
import struct
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.reader import play


@dataclass
class Say:
    text: str | None
    finish: str = "stop"
    usage: tuple[int, int] | str | None = "counted"
    cached: int = 0


@dataclass
class Http:
    status: int
    body: object = field(default_factory=lambda: {"error": {"message": "something went wrong"}})
    headers: dict = field(default_factory=dict)


def error(status, message, headers=None, **fields):
    return Http(status, {"error": {"message": message, **fields}}, headers or {})


RESET = "reset the connection"
HANG = "never answer"


@dataclass
class Call:
    number: int
    path: str
    headers: dict
    body: dict

    @property
    def format(self):
        return "gemini" if "contents" in self.body else "anthropic" if self.path.endswith("/messages") else "openai"

    @property
    def messages(self):
        if self.format == "openai":
            return self.body["messages"]
        if self.format == "anthropic":
            turns = [("system", self.body.get("system", []))]
            turns += [(turn["role"], turn["content"]) for turn in self.body["messages"]]
        else:
            turns = [("system", self.body.get("system_instruction", {}).get("parts", []))]
            turns += [(turn["role"].replace("model", "assistant"), turn["parts"]) for turn in self.body["contents"]]
        return [{"role": role, "content": "".join(part["text"] for part in parts)} for role, parts in turns]

    @property
    def step(self):
        return len(self.messages) // 2

    @property
    def key(self):
        return json.dumps([self.body.get("model"), self.messages])


def good_player(call):
    return Say(json.dumps({"action": play(call.messages)}))


def slipping_player(call):
    """Slips less with a memory summary, so that two systems differ."""
    slips = 0.1 if "Memory:" in call.messages[-1]["content"] else 0.35
    return Say(json.dumps({"action": play(call.messages, slips)}))


class Provider:
    """`answer` maps a `Call` to a `Say`, an `Http`, `RESET` or `HANG`."""

    def __init__(self, answer=good_player):
        self.answer = answer
        self.calls = []
        self.billed = []
        """The input and output tokens of each reply."""
        self.in_flight = 0
        self._lock = threading.Lock()
        self._connections = set()
        self._server = None
        self.port = 0

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._placeholder.close()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def model(self, *more, name="test-model"):
        """The overrides for a run against this server, with retries that take no time."""
        address = f"model.api_base={self.url}/v1"
        return ["model=api", f"model.name={name}", address, "model.retry_wait=0.001", *more]

    def repeats(self):
        """How many requests had been made before."""
        return sum(count - 1 for count in Counter(call.key for call in self.calls).values())

    def start(self):
        if self.port:
            self._placeholder.close()
        self._server = _Server(("127.0.0.1", self.port), _Handler)
        self._server.provider, self.port = self, self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        """Connections are refused from now on. The port stays ours, so no other test's server can take it."""
        if self._server is None:
            return
        self._server.shutdown()
        self._server.server_close()
        self._server = None
        for connection in self._connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self._placeholder = socket.socket()
        self._placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._placeholder.bind(("127.0.0.1", self.port))

    def _respond(self, path, headers, body):
        with self._lock:
            call = Call(len(self.calls) + 1, path, headers, body)
            self.calls.append(call)
            self.in_flight += 1
        try:
            answer = self.answer(call)
        finally:
            with self._lock:
                self.in_flight -= 1
        if not isinstance(answer, Say):
            return answer
        usage = answer.usage
        if usage == "counted":
            usage = sum(len(message["content"]) for message in call.messages) // 3, len(answer.text or "") // 3
        self.billed.append(usage)
        return Http(200, _BODIES[call.format](call, answer, usage))


def _openai(call, say, usage):
    choice = {"index": 0, "message": {"role": "assistant", "content": say.text}, "finish_reason": say.finish}
    body = {"id": "1", "object": "chat.completion", "created": 1, "model": call.body["model"], "choices": [choice]}
    if usage:
        body["usage"] = {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)}
        body["usage"]["prompt_tokens_details"] = {"cached_tokens": say.cached}
    return body


def _anthropic(call, say, usage):
    return {
        **{"id": "1", "type": "message", "role": "assistant", "model": call.body["model"]},
        "content": [{"type": "text", "text": say.text}] if say.text else [],
        "stop_reason": {"stop": "end_turn", "length": "max_tokens"}[say.finish],
        "usage": {
            "input_tokens": usage[0] - say.cached,
            "cache_read_input_tokens": say.cached,
            "output_tokens": usage[1],
        },
    }


def _gemini(_, say, usage):
    candidate = {"finishReason": {"stop": "STOP", "length": "MAX_TOKENS"}[say.finish]}
    if say.text:
        candidate["content"] = {"role": "model", "parts": [{"text": say.text}]}
    counts = {"promptTokenCount": usage[0], "candidatesTokenCount": usage[1], "totalTokenCount": sum(usage)}
    return {"candidates": [candidate], "usageMetadata": {**counts, "cachedContentTokenCount": say.cached}}


_BODIES = {"openai": _openai, "anthropic": _anthropic, "gemini": _gemini}


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.provider._connections.add(self.connection)
        with suppress(OSError):  # the client was killed or gave up
            super().handle()
        self.server.provider._connections.discard(self.connection)

    def do_POST(self):
        length = int(self.headers["content-length"])
        raw = self.rfile.read(length)
        if len(raw) < length:
            self.close_connection = True
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        answer = self.server.provider._respond(self.path, headers, json.loads(raw))
        if answer == HANG:
            self.rfile.read(1)  # returns when the client hangs up
        if answer in (HANG, RESET):
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
            return
        body = (answer.body if isinstance(answer.body, str) else json.dumps(answer.body)).encode()
        self.send_response(answer.status)
        for name, value in {"content-type": "application/json", "content-length": len(body), **answer.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
