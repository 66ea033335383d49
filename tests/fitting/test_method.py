"""The method itself, seen through what each model is given and gives back in a real run."""

import json
import math
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import pytest
import torch
from peft import PeftModel
from peft.tuners.lora import LoraLayer
from safetensors.torch import load_file
from scipy.special import rel_entr, softmax
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaForCausalLM

from tests.support.suites import write_lines
from tests.support.tiny_model import PING, SECRET, TEMPLATE, TRIPLES, make_model
from toolglass.training.fitting.losses import reverse_kl
from toolglass.training.fitting.models import load_student, replies
from toolglass.training.fitting.template import Template
from toolglass.training.folder import read_record
from toolglass_adapters.formats.gold import Gold


class Pass(NamedTuple):
    model: LlamaForCausalLM
    tokens: list
    logits: torch.Tensor
    adapter_on: bool
    is_generation: bool


@pytest.fixture
def passes(monkeypatch):
    """Every forward pass of every model."""
    seen, forward = [], LlamaForCausalLM.forward

    def watched(self, input_ids=None, attention_mask=None, logits_to_keep=0, **more):
        out = forward(self, input_ids, attention_mask, logits_to_keep=logits_to_keep, **more)
        on = any(isinstance(one, LoraLayer) and not one.disable_adapters for one in self.modules())
        seen.append(Pass(self, input_ids.tolist(), out.logits, on, bool(more.get("use_cache"))))
        return out

    monkeypatch.setattr(LlamaForCausalLM, "forward", watched)
    return seen


def prompt_of(model, messages):
    """With the library alone. Arguments are given as an object."""
    call = {"function": {"name": "ping", "arguments": {"host": "old"}}}
    messages = [
        one | {"content": "", "tool_calls": [call]} if one.get("tool_calls") else one for one in messages
    ]
    tokenizer = AutoTokenizer.from_pretrained(model)
    return tokenizer.apply_chat_template(messages, TRIPLES[0]["tools"], add_generation_prompt=True)[
        "input_ids"
    ]


def next_token_odds(model, tokens):
    with torch.no_grad():
        return softmax(model(torch.tensor([tokens])).logits[0, -1].double().numpy())


def test_the_loss_of_known_distributions():
    student, teacher = torch.tensor([[0.5, 0.5], [0.9, 0.1]]), torch.tensor([[0.25, 0.75], [0.9, 0.1]])
    expected = (0.5 * math.log(0.5 / 0.25) + 0.5 * math.log(0.5 / 0.75) + 0) / 2
    assert float(reverse_kl(student.log() + 3, teacher.log() - 1)) == pytest.approx(expected)


@pytest.mark.parametrize("own_teacher", [True, False])
def test_a_steps_loss_is_the_formula_with_each_token_of_the_reply_lined_up(train, model, passes, own_teacher):
    """Worked out a token at a time, from untouched models, so that no slice of logits can be off by one."""
    teacher = model if own_teacher else make_model("teacher", seed=1)
    result = train(steps=1, batch_size=4, teacher=None if own_teacher else teacher)
    scored = [one.tokens[0] for one in passes if one.logits.requires_grad]
    models = [AutoModelForCausalLM.from_pretrained(one) for one in (model, teacher)]
    by_case = []
    for triple in TRIPLES:
        polluted, oracle = (prompt_of(model, triple[view]) for view in ("polluted", "oracle"))
        assert len(polluted) > len(oracle) + 10
        [reply] = [tokens[len(polluted) :] for tokens in scored if tokens[: len(polluted)] == polluted]
        by_token = [
            rel_entr(
                next_token_odds(models[0], polluted + reply[:n]),
                next_token_odds(models[1], oracle + reply[:n]),
            )
            for n in range(len(reply) + 1)  # the last token is predicted, and never read
        ]
        by_case.append(np.sum(by_token, axis=1).mean())
    assert result.losses == [pytest.approx(fmean(by_case), rel=1e-4)]
    assert result.losses[0] > 0.01


def test_the_teacher_scores_the_reply_that_the_student_sampled(train, model, passes):
    train(file=write_lines(Path("one.jsonl"), TRIPLES[:1]), steps=1, batch_size=1)
    *generation, teacher, student = passes
    polluted, oracle = (prompt_of(model, TRIPLES[0][view]) for view in ("polluted", "oracle"))
    sampled = [one.tokens[0][0] for one in generation[1:]]
    assert (generation[0].tokens, len(sampled)) == ([polluted], 5)
    assert (teacher.tokens, student.tokens) == ([oracle + sampled], [polluted + sampled])
    for place, step in enumerate(generation):
        torch.testing.assert_close(student.logits[0, place], step.logits[0, -1], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("method", ["seqkd", "offpolicy"])
def test_the_baselines_learn_from_a_reply_that_the_teacher_sampled(train, model, passes, method):
    [loss] = train(
        file=write_lines(Path("one.jsonl"), TRIPLES[:1]), method=method, steps=1, batch_size=1
    ).losses
    generation, student = [one for one in passes if one.is_generation], passes[-1]
    polluted, oracle = (prompt_of(model, TRIPLES[0][view]) for view in ("polluted", "oracle"))
    sampled = [one.tokens[0][0] for one in generation[1:]]
    assert (generation[0].tokens, student.tokens) == ([oracle], [polluted + sampled])
    assert not any(one.adapter_on for one in generation)
    ours = softmax(student.logits[0].detach().double().numpy(), axis=1)
    if method == "offpolicy":
        theirs = softmax(np.stack([one.logits[0, -1].double().numpy() for one in generation]), axis=1)
        assert loss == pytest.approx(rel_entr(ours, theirs).sum(axis=1).mean(), rel=1e-3)
    else:  # the last token is predicted and never read, so it is whichever gives this loss
        rest = len(generation) * loss + sum(
            math.log(ours[place, token]) for place, token in enumerate(sampled)
        )
        assert np.abs(np.log(ours[-1]) + rest).min() < 1e-4


def test_a_bfloat16_model_trains(train, model):
    AutoModelForCausalLM.from_pretrained(model, dtype=torch.bfloat16).save_pretrained(make_model("half"))
    losses = train(model="half", method="sft", steps=20, batch_size=4).losses
    assert losses[-1] < 0.7 * losses[0]
    assert {one.dtype for one in load_file("out/model.safetensors").values()} == {torch.bfloat16}


@pytest.mark.parametrize("method", ["opd", "sft", "seqkd", "offpolicy"])
def test_the_student_never_sees_the_oracle_view(train, model, triples, passes, method):
    train(method=method, steps=4, validation=triples, check_cases=4, force=True)
    secret = AutoTokenizer.from_pretrained(model).convert_tokens_to_ids(SECRET)
    # A random model may write that token itself, so only a prompt's place for it counts.
    place = prompt_of(model, TRIPLES[0]["oracle"]).index(secret)
    with_oracle = [one for one in passes if any(secret in row[: place + 8] for row in one.tokens if row[1:])]
    assert not any(one.adapter_on for one in with_oracle)
    assert bool(with_oracle) == (method != "sft")
    assert sum(one.adapter_on and one.logits.requires_grad for one in passes) == 8


@pytest.mark.parametrize("kind", ["adapter off", "own copy", "another"])
def test_no_gradient_reaches_the_teacher(train, model, passes, kind):
    source = make_model("teacher", seed=1) if kind == "another" else model
    train(steps=3, lora_rank=0 if kind == "own copy" else 4, teacher=source if kind == "another" else None)
    scoring = [one for one in passes if not one.is_generation]
    teacher_passes, student_passes = scoring[::2], scoring[1::2]
    assert all(one.logits.grad_fn for one in student_passes)
    assert not any(one.logits.requires_grad or one.adapter_on for one in teacher_passes)
    assert all(
        one.grad is None for name, one in teacher_passes[0].model.named_parameters() if "lora" not in name
    )
    untouched, last = AutoModelForCausalLM.from_pretrained(source), teacher_passes[-1]
    expected = untouched(torch.tensor(last.tokens), logits_to_keep=last.logits.shape[1]).logits
    torch.testing.assert_close(last.logits, expected.detach())


@pytest.mark.parametrize(("method", "lora_rank"), [("opd", 8), ("sft", 8), ("opd", 0)])
def test_the_loss_falls(train, method, lora_rank):
    losses = train(method=method, lora_rank=lora_rank, steps=30, batch_size=4, max_tokens=2).losses
    assert fmean(losses[-5:]) < 0.6 * fmean(losses[:2])


def test_sft_learns_the_gold_as_the_template_writes_it(train, triples):
    result = train(
        method="sft", lora_rank=0, steps=80, batch_size=4, max_tokens=40, validation=triples, check_cases=4
    )
    assert (result.trained.right, result.trained.cases, result.teacher) == (4, 4, None)
    assert result.student.right <= 2
    merged, template = AutoModelForCausalLM.from_pretrained("out"), Template("out", "model", thinking=False)
    prompts = [prompt_of("out", triple["polluted"]) for triple in TRIPLES[1:3]]
    assert [template.text_of(one) for one in replies(merged, template, prompts, 40, sampled=False)] == [
        "Hello.",
        '<tool_call>{"name": "ping", "arguments": {"host": "db2"}}</tool_call>',
    ]


def test_samples_come_from_the_whole_distribution_whatever_the_model_suggests(train):
    suggested = {"do_sample": True, "temperature": 0.01, "top_k": 2, "no_repeat_ngram_size": 1}
    (make_model("m") / "generation_config.json").write_text(json.dumps(suggested))
    train(model="m")
    assert json.loads(Path("out/generation_config.json").read_text()) == suggested
    template = Template("m", "model", thinking=False)
    loaded = load_student(template, read_record(Path("out")).recipe, torch.device("cpu"))
    torch.manual_seed(0)
    first = [reply[0] for reply in replies(loaded, template, [[5, 300]] * 4000, 1, sampled=True)]
    odds = next_token_odds(loaded, [5, 300])
    assert np.abs(np.bincount(first, minlength=len(odds)) / 4000 - odds).sum() / 2 < 0.15


@pytest.mark.parametrize(
    "template",
    [
        TEMPLATE.replace(
            "{{ message.content }}",
            "{{ 'Now: ' if loop.last and message.role == 'user' }}{{ message.content }}",
        ),
        TEMPLATE.replace("<|assistant|>{% endif %}", "<|assistant|><think>{% endif %}"),
    ],
    ids=["history changes", "opening differs"],
)
def test_sft_learns_only_the_reply_however_the_template_writes_what_is_before_it(template):
    loaded = Template(str(make_model("m", template=template)), "model", thinking=False)
    prompt, reply = loaded.prompt_and_gold(TRIPLES[1]["polluted"], Gold([], [PING], reply="Hello."))
    assert loaded.text_of(reply) == "Hello."
    assert loaded.text_of(prompt).endswith("Now: " * ("Now" in template) + "Say hello 1.\n<|assistant|>")


@pytest.mark.parametrize("wider", ["model", "teacher"])
def test_logits_may_be_padded_to_another_width(train, model, wider):
    result = train(**{"model": model, "teacher": model} | {wider: make_model("wide", padding=400)})
    assert all(0 < loss < math.inf for loss in result.losses)


def test_the_merged_model_is_the_model_with_its_adapter(train, model):
    train(steps=3)
    tokens = torch.tensor([prompt_of(model, TRIPLES[0]["polluted"])])
    untrained, merged = (AutoModelForCausalLM.from_pretrained(one)(tokens).logits for one in (model, "out"))
    adapted = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(model), "out/adapter")
    torch.testing.assert_close(merged, adapted(tokens).logits, atol=1e-4, rtol=1e-4)
    assert not torch.allclose(merged, untrained, atol=0.01)
    assert load_file("out/model.safetensors").keys() == load_file(model / "model.safetensors").keys()
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"):
        assert Path("out", name).read_bytes() == (model / name).read_bytes()
