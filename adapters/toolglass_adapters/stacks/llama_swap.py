"""llama-swap, which starts a server for each model on demand. That is nearly always llama-server."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar
from urllib.parse import quote

from toolglass_adapters.model.codes import Blame, Outcome
from toolglass_adapters.model.turn import Request
from toolglass_adapters.stacks.base import Signature, VersionEndpoint, owns_its_models
from toolglass_adapters.stacks.generating import Generation
from toolglass_adapters.stacks.llamacpp import LLAMACPP
from toolglass_adapters.stacks.revealing import Prompt, Question
from toolglass_adapters.wire.jsonio import JsonObject, as_objects, as_text

T = TypeVar("T")
_IN_ITS_CONFIG = "That is the model's `cmd` in llama-swap's config."


def _path(model: object, path: str) -> str:
    return f"/upstream/{quote(as_text(model), safe='/:@')}{path}"


def _of_the_model(model: object, question: Question[T]) -> Question[T]:
    """Its root has none of the server's own endpoints."""

    def read(answer: JsonObject) -> T | Question[T] | None:
        found = question.read(answer)
        return _of_the_model(model, found) if isinstance(found, Question) else found

    return Question(_path(model, question.path), question.body, read)


def _passed_on(ask: Callable[..., Question[T]] | None) -> Callable[..., Question[T]]:
    assert ask

    def asking(model: str, *rest: Any) -> Question[T]:
        return _of_the_model(model, ask(model, *rest))

    return asking


def _render(path: str, body: JsonObject) -> Question[Prompt]:
    assert LLAMACPP.render
    return _of_the_model(body.get("model"), LLAMACPP.render(path, body))


def _generate(prompt: Prompt, path: str, body: JsonObject, request: Request) -> Generation:
    assert LLAMACPP.generate
    generation = LLAMACPP.generate(prompt, path, body, request)
    return generation._replace(path=_path(request.model, generation.path))


def _is_loaded(model: str) -> Question[bool]:
    """An alias is not listed, so it counts as loaded unless the list of models says otherwise."""

    def read(answer: JsonObject) -> bool:
        own = (one for one in as_objects(answer.get("data")) if one.get("id") == model)
        return all(one.get("status") != {"value": "unloaded"} for one in own)

    return Question("/v1/models", None, read)


LLAMA_SWAP = replace(
    LLAMACPP,
    name="llama-swap",
    title="llama-swap",
    recognise=lambda _headers, reply: "" if reply.envelope.get("src") == "llama-swap" else None,
    version_endpoints=(VersionEndpoint("/api/version", "version"),),
    second_sign=owns_its_models("llama-swap"),
    versions=(),
    runs=LLAMACPP.name,
    closes_after_stream=None,
    model_files=None,  # the question could load a model that has just been swapped out
    render=_render,
    generate=_generate,
    context_size=_passed_on(LLAMACPP.context_size),
    model_version=_passed_on(LLAMACPP.model_version),
    detokenize=_passed_on(LLAMACPP.detokenize),
    has_own_seed=_passed_on(LLAMACPP.has_own_seed),
    last_generation=_passed_on(LLAMACPP.last_generation),
    is_loaded=_is_loaded,
    signatures=(
        Signature(
            "unknown_model",
            Outcome.REJECTED,
            r"no (?:router|peer found|local server found) for requested model"
            r"|no model id could be identified",
            "its config has no model of that name",
            Blame.HARNESS,
            "Use one of the names under `models` in llama-swap's config, or add this one to `aliases`.",
        ),
        Signature(
            "not_started",
            Outcome.SERVER_ERROR,
            r"upstream command exited prematurely|health check timed out after",
            "the model's server did not start",
            Blame.STACK,
            "Run the model's `cmd` from llama-swap's config by hand, to see why. If it is only slow, raise "
            "`healthCheckTimeout`.",
        ),
    ),
    fixes={
        cause: f"{fix} {_IN_ITS_CONFIG}" if "llama-server" in fix else fix
        for cause, fix in (
            *LLAMACPP.fixes.items(),
            *((f"{LLAMACPP.name}:{one.name}", one.fix) for one in LLAMACPP.signatures if one.fix),
        )
    },
)
