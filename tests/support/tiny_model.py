"""A tiny random model with a chat template, and triples for it."""

import json
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from tests.support import wire

TOOLS_PART = "{% for tool in tools or [] %}{{ tool.function | tojson }}\n{% endfor %}"
CALLS_PART = """{% for call in message.tool_calls or [] %}<tool_call>{"name": "{{ call.function.name }}", \
"arguments": {{ call.function.arguments | tojson }}}</tool_call>{% endfor %}"""
TEMPLATE = (
    TOOLS_PART
    + "{% for message in messages %}<|{{ message.role }}|>{{ message.content }}"
    + CALLS_PART
    + "<|end|>\n{% endfor %}{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
PING = wire.tool("ping", "Pings.", ["host"], host={"type": "string"})
SECRET = "<|oracle|>"
"""A token that only oracle views hold."""


def triple(number, *, calls=True, **fields):
    """The higher its number, the longer its history."""
    request = wire.user(f"Is db{number} up?" if calls else f"Say hello {number}.")
    history = [
        wire.user("Is old up?"),
        wire.assistant(None, wire.call("ping", '{"host": "old"}')),
        wire.result(),
        wire.assistant("It is" + " very" * number + " up."),
    ]
    gold = [{"name": "ping", "arguments": {"host": f"db{number}"}}]
    return {
        "id": f"t{number}",
        "tools": [PING],
        "polluted": [*history, request],
        "oracle": [wire.user(SECRET), wire.assistant("Noted."), request],
        "gold": {"calls": gold} if calls else {"calls": [], "reply": "Hello."},
    } | fields


TRIPLES = [triple(number, calls=number % 2 == 0) for number in range(4)]


def make_model(folder, *, template=TEMPLATE, seed=0, words=400, padding=0, context=256):
    bpe = Tokenizer(models.BPE())
    bpe.pre_tokenizer, bpe.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    roles = [f"<|{role}|>" for role in ("end", "system", "user", "assistant", "tool")]
    trainer = trainers.BpeTrainer(
        vocab_size=words,
        special_tokens=[*roles, SECRET, "<tool_call>", "</tool_call>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    bpe.train_from_iterator([json.dumps(TRIPLES)], trainer)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=bpe, eos_token="<|end|>", chat_template=template)
    config = LlamaConfig(
        vocab_size=len(tokenizer) + padding,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=context,
        initializer_range=0.2,  # large, so that the prompt matters to the reply
        attention_dropout=0.5,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
    )
    torch.manual_seed(seed)
    LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return Path(folder)
