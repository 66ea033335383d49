"""Turns the result of an MCP tool into the text that a model is shown."""

from toolglass.experiments.tasks.task import ToolResult
from toolglass.util.text import clip
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects, as_text, dumps


def _text_of(part: JsonObject) -> str | None:
    """None for an image, a sound or a binary file."""
    if part.get("type") == "resource_link":
        return f"{as_text(part.get('name'))}: {as_text(part.get('uri'))}"
    text = (as_object(part.get("resource")) or part).get("text")
    return text if isinstance(text, str) else None


def shown_result(name: str, result: JsonObject, longest: int) -> tuple[ToolResult, list[str]]:
    """With a note on each thing that the model is not shown."""
    texts, notes = [], []
    for part in as_objects(result.get("content")):
        if (text := _text_of(part)) is None:
            kind = as_text((as_object(part.get("resource")) or part).get("mimeType")) or "binary"
            what = clip(f"{as_text(part.get('type'))} ({kind})", 60)
            text = f"[The {what} is left out, since only text can be shown.]"
            notes.append(
                f"{name} returned {'an' if what[:1] in 'ai' else 'a'} {what}, which the model was not shown"
            )
        texts.append(text)
    if not texts and result.get("structuredContent") is not None:
        texts.append(dumps(result["structuredContent"]).decode())
    whole, is_error = "\n".join(texts), result.get("isError") is True
    if len(whole) > longest:
        notes.append(f"a result of {name} was cut to {longest:,} characters")
        whole = f"{whole[:longest]}\n[Cut here: the result has {len(whole):,} characters.]"
    if is_error and not whole.lower().startswith("error"):  # Chat Completions has no mark for it
        whole = f"Error: {whole}"
    return ToolResult(whole or "(no output)", is_error), notes
