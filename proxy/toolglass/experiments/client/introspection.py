"""Questions a stack through its own endpoints. These are no exchanges, and make no rows."""

import asyncio
from dataclasses import dataclass
from typing import Self, TypeVar

import httpx

from toolglass.config.settings import Settings
from toolglass.experiments.client.session import Session
from toolglass.recorder.stack_lookup import look_up
from toolglass_adapters import stacks
from toolglass_adapters.model.turn import Request
from toolglass_adapters.stacks.revealing import Completion, Prompt, Question
from toolglass_adapters.wire.jsonio import JsonObject, as_count, as_objects, as_text, dumps, load_object

T = TypeVar("T")


@dataclass(slots=True)
class Inspector:
    """Each answer is None where the stack does not give it."""

    settings: Settings
    upstream: str
    key: str
    stack_name: str | None = None
    version: str | None = None

    @classmethod
    async def of(cls, session: Session, upstream: str) -> Self:
        found = await asyncio.to_thread(
            look_up, session.settings.named_upstreams()[upstream], key=session.key
        )
        return cls(session.settings, upstream, session.key, *found)

    @property
    def stack(self) -> stacks.Stack | None:
        return stacks.stack_at(self.stack_name, self.version)

    async def _ask(self, question: Question[T]) -> T | None:
        settings, upstream = self.settings, self.settings.named_upstreams()[self.upstream]
        key = upstream.key or self.key
        headers = {"content-type": "application/json"} | ({"authorization": f"Bearer {key}"} if key else {})
        timeout = httpx.Timeout(settings.read_timeout, connect=settings.connect_timeout)
        method, content = ("GET", None) if question.body is None else ("POST", dumps(question.body))
        try:
            async with httpx.AsyncClient(verify=upstream.tls(), timeout=timeout, trust_env=False) as client:
                answer = await client.request(
                    method, upstream.url + question.path, content=content, headers=headers
                )
        except httpx.HTTPError:
            return None
        found = question.read((load_object(answer.content) or {}) if answer.is_success else {})
        return await self._ask(found) if isinstance(found, Question) else found

    async def models(self) -> dict[str, int | None]:
        """The names that it lists, each with its context size if that is listed too."""

        def read(answer: JsonObject) -> dict[str, int | None]:
            return {
                stacks.untagged(as_text(name)): as_count(
                    one.get("max_model_len") or one.get("context_length")
                )
                for one in as_objects(answer.get("data"))
                for name in [one.get("id"), *(one["aliases"] if isinstance(one.get("aliases"), list) else [])]
            }

        return await self._ask(Question("/v1/models", None, read)) or {}

    async def context_size(self, model: str) -> int | None:
        question = self.stack and self.stack.context_size
        return (question and await self._ask(question(model))) or (await self.models()).get(model)

    async def render(self, path: str, body: JsonObject) -> Prompt | None:
        question = self.stack and self.stack.render
        return await self._ask(question(path, body)) if question else None

    async def complete(self, prompt: str, path: str, body: JsonObject, request: Request) -> Completion | None:
        question = self.stack and self.stack.complete
        return await self._ask(question(prompt, path, body, request)) if question else None

    async def parser_in_use(self) -> str | None:
        """The tool-call parser that the stack says it runs, which is empty if it has none."""
        return await self._ask(self.stack.parser_in_use) if self.stack and self.stack.parser_in_use else None


def served_elsewhere(model: str, listed: dict[str, int | None], wanted: list[str]) -> bool:
    """Whether a model is meant for another upstream of a grid.

    In a grid, a server that lists another of the models and not this one is only there for that other.

    Asking anyway would mislead: llama.cpp answers to any name with the one model that it has.
    """
    names = [stacks.untagged(name) for name in (model, *wanted)]
    return names[0] not in listed and any(name in listed for name in names[1:])
