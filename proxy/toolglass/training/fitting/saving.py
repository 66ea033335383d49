"""Writes the trained model as an ordinary Transformers folder."""

import shutil
from pathlib import Path

from peft import PeftModel
from safetensors import SafetensorError
from torch.nn import Module
from transformers.utils import cached_file

from toolglass.errors import ToolglassError
from toolglass.training.fitting.template import Template
from toolglass.training.folder import ADAPTER

_TOKENIZER_FILES = (
    *("tokenizer.json", "tokenizer_config.json", "tokenizer.model", "special_tokens_map.json"),
    *("added_tokens.json", "vocab.json", "merges.txt"),
)


def _copy_originals(template: Template, names: tuple[str, ...], folder: Path) -> None:
    """Transformers writes these in its newest form, which the stacks' converters may not read yet."""
    for name in names:
        try:
            original = cached_file(template.name, name)
        except OSError:  # no model has them all
            continue
        shutil.copyfile(original, folder / name)


def save_model(student: Module, template: Template, folder: Path) -> None:
    """The adapter, if there is one, and the merged weights, in the type that the model came in."""
    try:
        if isinstance(student, PeftModel):
            student.save_pretrained(folder / ADAPTER, save_embedding_layers=False)
            student = student.merge_and_unload()
        student.to(template.config.dtype or student.dtype).save_pretrained(folder)
        template.tokenizer.save_pretrained(folder)
        # Only the language part of a model for images too may have been loaded.
        is_whole = type(student).__name__ in (template.config.architectures or ())
        configs = ("generation_config.json", *(("config.json",) if is_whole else ()))
        _copy_originals(template, (*_TOKENIZER_FILES, *configs), folder)
    except (OSError, SafetensorError) as error:
        raise ToolglassError(
            f"cannot write the model into {folder}; the checkpoint is kept: {error}"
        ) from error
