"""Runs a transformers chat model, reusing its key-value cache and holding its reply to a schema."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import llguidance
import llguidance.hf
import torch
import transformers

from symexp.core.chat import ContextOverflow, Message, Request
from symexp.core.rng import Stream
from symexp.models.local import choose_device

_PREFILL_CHUNK = 512  # bounds the memory that attention takes
_ROOM_FOR_REPLY = 256
_ONE_LINE: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


class Sampling(NamedTuple):
    temperature: float
    top_p: float
    max_tokens: int | None
    max_string: int | None
    """The longest free text in a reply. Small models would otherwise never reach the answer."""


class Output(NamedTuple):
    text: str
    finished: bool
    input_tokens: int
    cached_tokens: int
    output_tokens: int


class Engine:
    _cache: Any
    _cached_tokens: list[int]

    def __init__(self, folder: Path, device: str | None, threads: int) -> None:
        # Fixed, since the order of floating-point sums, and so a close choice, can depend on it.
        torch.set_num_threads(threads)
        library: Any = transformers
        library.logging.set_verbosity_error()
        library.logging.disable_progress_bar()
        self._device = choose_device(device)
        if self._device.type == "cpu":
            # Spares a copy of the whole cache in every layer, which is a third of a short turn's time.
            os.environ.setdefault("TRANSFORMERS_SDPA_FORCE_GQA", "1")
        dtype = torch.float32 if self._device.type == "cpu" else "auto"
        self._model = library.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).to(self._device).eval()
        self._tokenizer = library.AutoTokenizer.from_pretrained(folder)
        config = self._model.config.get_text_config()
        self._context: int = getattr(config, "max_position_embeddings", None) or self._tokenizer.model_max_length
        self._vocabulary = llguidance.hf.from_tokenizer(
            self._tokenizer, n_vocab=max(config.vocab_size, len(self._tokenizer))
        )
        self._forget()

    @torch.inference_mode()
    def generate(self, request: Request, sampling: Sampling) -> Output:
        prompt = self._encode(request.messages)
        if len(prompt) + (sampling.max_tokens or _ROOM_FOR_REPLY) > self._context:
            raise ContextOverflow(f"{len(prompt)} tokens leave no room to reply in a context of {self._context}")
        if (request.split, request.t, request.attempt) == (0, 1, 1):
            # Another episode's cache was summed in other pieces, so results would depend on the order of work.
            self._forget()
        cached = self._rewind_to(prompt)
        limit = sampling.max_tokens or (self._context - len(prompt) if request.schema else _ROOM_FOR_REPLY)
        try:
            reply, finished = (self._decode if request.schema else self._decode_freely)(
                prompt, request, sampling, limit
            )
        except BaseException:
            self._forget()
            raise
        return Output(self._vocabulary.decode_str(reply), finished, len(prompt), cached, len(reply))

    def _decode(self, prompt: list[int], request: Request, sampling: Sampling, limit: int) -> tuple[list[int], bool]:
        schema = _bound_strings(request.schema, sampling.max_string)
        grammar = llguidance.LLMatcher.grammar_from_json_schema(schema, overrides=_ONE_LINE)
        matcher = llguidance.LLMatcher(self._vocabulary, grammar, log_level=0)
        rng = Stream(request.seed, request.t, request.attempt)
        reply: list[int] = []
        while len(reply) < limit and not matcher.is_stopped() and not matcher.is_accepting():
            # Tokens that the schema dictates need no pass through the model of their own.
            tokens = matcher.compute_ff_tokens()[: limit - len(reply)]
            if not tokens:
                logits = self._next_logits([*prompt, *reply])
                allowed = torch.frombuffer(bytearray(matcher.compute_logit_bias()), dtype=torch.uint8)
                tokens = [_pick(logits.masked_fill(allowed[: len(logits)] == 0, -torch.inf), sampling, rng)]
            matcher.consume_tokens(tokens)
            reply += tokens
        if matcher.is_error():
            raise RuntimeError(f"The reply could not be held to its schema: {matcher.get_error()}")
        return reply, matcher.is_accepting()

    def _decode_freely(
        self, prompt: list[int], request: Request, sampling: Sampling, limit: int
    ) -> tuple[list[int], bool]:
        rng = Stream(request.seed, request.t, request.attempt)
        reply: list[int] = []
        while len(reply) < limit:
            token = _pick(self._next_logits([*prompt, *reply]), sampling, rng)
            if token == self._tokenizer.eos_token_id:
                return reply, True
            reply.append(token)
        return reply, False

    def _next_logits(self, tokens: list[int]) -> torch.Tensor:
        for start in range(len(self._cached_tokens), len(tokens), _PREFILL_CHUNK):
            chunk = torch.tensor([tokens[start : start + _PREFILL_CHUNK]], device=self._device)
            output = self._model(chunk, cache=self._cache, use_cache=True, logits_to_keep=1)
        self._cached_tokens = tokens
        logits: torch.Tensor = output.logits[0, -1].float().cpu()
        return logits

    def _rewind_to(self, prompt: list[int]) -> int:
        """Cut the cache back to what it shares with the prompt, and give that length."""
        pairs = zip(self._cached_tokens, prompt[:-1], strict=False)
        shared = next((at for at, (old, new) in enumerate(pairs) if old != new), None)
        if shared is None:
            shared = min(len(self._cached_tokens), len(prompt) - 1)
        if surplus := len(self._cached_tokens) - shared:
            try:
                self._cache.crop(-surplus)
                self._cached_tokens = prompt[:shared]
            except (RuntimeError, ValueError, NotImplementedError):  # sliding-window and recurrent layers
                self._forget()
        return len(self._cached_tokens)

    def _forget(self) -> None:
        self._cache = transformers.DynamicCache(config=self._model.config)
        self._cached_tokens = []

    def _encode(self, messages: Sequence[Message]) -> list[int]:
        try:
            text = self._render(messages)
        except jinja2.TemplateError:  # some templates have no system role
            system, first, *rest = messages
            text = self._render([{"role": "user", "content": f"{system['content']}\n\n{first['content']}"}, *rest])
        return list(self._tokenizer.encode(text, add_special_tokens=False))

    def _render(self, messages: Sequence[Message]) -> str:
        # The schema leaves no place for thinking, so a template must not open a block for it.
        options = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": False}
        return str(self._tokenizer.apply_chat_template(list(messages), **options))


def _pick(logits: torch.Tensor, sampling: Sampling, rng: Stream) -> int:
    if not sampling.temperature:
        return int(logits.argmax())
    shares, tokens = (logits.double() / sampling.temperature).softmax(0).sort(descending=True, stable=True)
    totals = shares.cumsum(0)
    nucleus = totals[(totals - shares < sampling.top_p) & (shares > 0)]
    return int(tokens[torch.searchsorted(nucleus, rng.uniform() * nucleus[-1])])


def _bound_strings(schema: Any, longest: int | None) -> Any:
    """Limits the length of free text at any depth, such as a reason or the SQL in a tool's arguments."""
    if isinstance(schema, list):
        return [_bound_strings(part, longest) for part in schema]
    if not isinstance(schema, Mapping):
        return schema
    if longest and schema.get("type") == "string" and schema.keys() <= {"type", "description"}:
        return {**schema, "maxLength": longest}
    return {name: _bound_strings(part, longest) for name, part in schema.items()}
