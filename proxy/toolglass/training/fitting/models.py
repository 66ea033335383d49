"""The student and the teacher: loading them, and their replies and logits."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

import torch
from peft import LoraConfig, get_peft_model
from torch import Tensor
from torch.nn import Module
from transformers import AutoModelForCausalLM, GenerationConfig

from toolglass.training.fitting.template import Template, Tokens, loading
from toolglass.training.recipe import Recipe


def _load(template: Template, device: torch.device, *, is_frozen: bool) -> Module:
    """Frozen bfloat16 weights stay so on a GPU that can. Small updates need the full width."""
    can_halve = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    is_half = is_frozen and can_halve and template.config.dtype == torch.bfloat16
    with loading(template.name, template.option):
        model = AutoModelForCausalLM.from_pretrained(
            template.name, dtype=torch.bfloat16 if is_half else torch.float32, trust_remote_code=False
        )
    # Its suggested settings, such as a temperature, would make its samples another distribution's.
    model.generation_config = GenerationConfig(eos_token_id=template.end_tokens)
    return model.requires_grad_(not is_frozen).to(device)


def load_student(template: Template, recipe: Recipe, device: torch.device) -> Module:
    """It never has dropout on, so that it learns from the distribution that it samples from."""
    model = _load(template, device, is_frozen=bool(recipe.lora_rank))
    if recipe.lora_rank:
        torch.manual_seed(recipe.seed)
        # Mamba's kernels read these weights directly, past any adapter.
        fused = [
            name for name, _ in model.named_modules() if name.endswith(("mamba.out_proj", "mixer.out_proj"))
        ]
        lora = LoraConfig(
            task_type="CAUSAL_LM",
            r=recipe.lora_rank,
            lora_alpha=2 * recipe.lora_rank,
            target_modules="all-linear",
            exclude_modules=fused or None,
        )
        model = get_peft_model(model, lora)
    return model.eval()


@dataclass(frozen=True, slots=True)
class Teacher:
    template: Template
    _model: Module
    _switched: Callable[[], AbstractContextManager[object]] = nullcontext

    @contextmanager
    def frozen(self) -> Iterator[Module]:
        with torch.no_grad(), self._switched():
            yield self._model


def load_teacher(template: Template, recipe: Recipe, student: Module, device: torch.device) -> Teacher:
    if recipe.teacher is None and recipe.lora_rank:
        return Teacher(template, student, student.disable_adapter)
    return Teacher(template, _load(template, device, is_frozen=True).eval())


def reply_logits(model: Module, prompt: Tokens, reply: Tokens) -> Tensor:
    """A row for each token of the reply, which predicts that token.

    They are counted from the end, so the rows of two prompts of any lengths line up.
    """
    tokens = torch.tensor([prompt + reply[:-1]], device=next(model.parameters()).device)
    return model(input_ids=tokens, logits_to_keep=len(reply), use_cache=False).logits[0, -len(reply) :]


def replies(
    model: Module,
    template: Template,
    prompts: Sequence[Tokens],
    max_tokens: int,
    *,
    sampled: bool,
    never: Sequence[int] = (),
) -> list[Tokens]:
    """A reply to each prompt: the likeliest tokens, or a sample of the model's own distribution."""
    padding, width = next(iter(template.end_tokens), 0), max(map(len, prompts))
    device = next(model.parameters()).device
    tokens = torch.tensor([[padding] * (width - len(one)) + one for one in prompts], device=device)
    mask = torch.tensor([[0] * (width - len(one)) + [1] * len(one) for one in prompts], device=device)
    settings = GenerationConfig(
        do_sample=sampled,
        max_new_tokens=max_tokens,
        eos_token_id=template.end_tokens,
        pad_token_id=padding,
        suppress_tokens=list(never) or None,
        top_k=0 if sampled else None,
    )
    whole = model.generate(input_ids=tokens, attention_mask=mask, generation_config=settings)
    return [template.up_to_the_end(row) for row in whole[:, width:].tolist()]
