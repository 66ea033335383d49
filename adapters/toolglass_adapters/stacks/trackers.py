"""Where each stack takes bug reports, and the reports that are known of a kind of fault."""

_OLLAMA, _LLAMACPP = "https://github.com/ollama/ollama/issues", "https://github.com/ggml-org/llama.cpp/issues"
_VLLM = "https://github.com/vllm-project/vllm/issues"

TRACKERS = {
    "ollama": _OLLAMA,
    "llama.cpp": _LLAMACPP,
    "llama-swap": _LLAMACPP,  # whose server parses the calls
    "vllm": _VLLM,
    "sglang": "https://github.com/sgl-project/sglang/issues",
    "litellm": "https://github.com/BerriAI/litellm/issues",
    "lmstudio": "https://github.com/lmstudio-ai/lmstudio-bug-tracker/issues",
    "mlx-lm": "https://github.com/ml-explore/mlx-lm/issues",
}
KNOWN_REPORTS = {
    ("ollama", "ollama:call_parser"): f"{_OLLAMA}/17638",
    ("ollama", "ollama:model_parser"): f"{_OLLAMA}/14834",
    ("ollama", "ollama:no_user_query"): f"{_OLLAMA}/18107",
    ("ollama", "output_swallowed"): f"{_OLLAMA}/17274",
    ("llama.cpp", "llama.cpp:broken_history"): f"{_LLAMACPP}/25510",
    ("llama.cpp", "llama.cpp:output_parser"): f"{_LLAMACPP}/23838",
    ("llama.cpp", "white space"): f"{_LLAMACPP}/23535",
    ("vllm", "white space"): f"{_VLLM}/48753",
    ("vllm", "length_masked"): f"{_VLLM}/53269",
    ("vllm", "call_in_reasoning"): f"{_VLLM}/39056",
}
"""By the stack's name, and a cause or the kind of value that was changed."""
