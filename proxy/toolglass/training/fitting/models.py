"""The student and the teacher: loading them, and their replies and logits."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

import torch
from peft import LoraConfig, get_peft_model
from peft.helpers import disable_input_dtype_casting
from torch import Tensor
from torch.nn import Module
from transformers import AutoModelForCausalLM, GenerationConfig

from toolglass.training.fitting.template import Template, Tokens, loading
from toolglass.training.recipe import Recipe


def _computes_in_bfloat16(device: torch.device) -> bool:
    """A CPU that has instructions for it multiplies several times faster than in 32 bits."""
    if device.type == "cpu":
        return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))
    return device.type == "cuda" and bool(torch.cuda.is_bf16_supported(including_emulation=False))


def _with_a_compact_input(_layer: Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return (inputs[0].clone(memory_format=torch.contiguous_format), *inputs[1:])


def _load(template: Template, device: torch.device, *, is_frozen: bool) -> Module:
    """Frozen bfloat16 weights stay so where the device can. Small updates need the full width."""
    is_half = is_frozen and template.config.dtype == torch.bfloat16 and _computes_in_bfloat16(device)
    with loading(template.name, template.option):
        model = AutoModelForCausalLM.from_pretrained(
            template.name, dtype=torch.bfloat16 if is_half else torch.float32, trust_remote_code=False
        )
    # Its suggested settings, such as a temperature, would make its samples another distribution's.
    model.generation_config = GenerationConfig(eos_token_id=template.end_tokens)
    # Given a slice of the positions, PyTorch would first copy this layer's weights for each sequence.
    model.get_output_embeddings().register_forward_pre_hook(_with_a_compact_input)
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


@contextmanager
def _computing(model: Module) -> Iterator[None]:
    """Beside bfloat16 weights, the adapter is kept in 32 bits but multiplies in 16."""
    weights = next(model.parameters())
    is_half = weights.dtype == torch.bfloat16
    with (
        torch.autocast(weights.device.type, torch.bfloat16) if is_half else nullcontext(),
        disable_input_dtype_casting(model, active=is_half),
    ):
        yield


def reply_logits(model: Module, prompt: Tokens, reply: Tokens) -> Tensor:
    """A row for each token of the reply, which predicts that token.

    They are counted from the end, so the rows of two prompts of any lengths line up.
    """
    tokens = torch.tensor([prompt + reply[:-1]], device=next(model.parameters()).device)
    with _computing(model):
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
    with _computing(model):
        whole = model.generate(input_ids=tokens, attention_mask=mask, generation_config=settings)
    return [template.up_to_the_end(row) for row in whole[:, width:].tolist()]
