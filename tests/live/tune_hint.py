"""Tries hint wordings on real models: python -m tests.live.tune_hint CONFIG CHANNEL...

CONFIG declares the candidates as custom channels. The tools and prompts here are not the reported ones.
"""

import os
import sys
import tempfile
from pathlib import Path

from tests.support.agent import run_episode
from tests.support.running import Serve, cli
from tests.support.wire import tool

TOOLS = [
    tool("find_book", "Find a book in the catalogue", ["title"], title={"type": "string"}),
    tool(
        "renew_loan",
        "Renew a loan",
        ["loan_id", "weeks"],
        loan_id={"type": "string"},
        weeks={"type": "integer", "minimum": 1, "maximum": 6},
    ),
    tool("opening_hours", "Get a branch's hours", ["branch"], branch={"enum": ["north", "south", "central"]}),
]
PROMPTS = [
    "Do you have Moby Dick?",
    "Renew loan L-204 for 2 weeks.",
    "When is the north branch open?",
    "Look up the book Persuasion.",
    "I want to keep loan K77 for three more weeks.",
    "What are the hours at the central branch?",
]
SUMMARY = """
    SELECT model, channel, sum(CASE WHEN turn = 1 THEN hit_delivered END) AS first_calls,
           sum(CASE WHEN turn = 2 THEN rightful END) AS then_answered
    FROM v_turns GROUP BY 1, 2 ORDER BY 1, 2
"""


def main(config, *channels):
    models = {name: os.environ[f"TOOLGLASS_LIVE_LLAMACPP_{name.upper()}"] for name in ("granite", "smollm2")}
    options = [part for name, url in models.items() for part in ("--upstream", f"{name}={url}")]
    with tempfile.TemporaryDirectory() as folder:
        with Serve(f"{folder}/tuning.db", folder, *options, config=Path(config).read_text()) as serve:
            for model, channel in ((model, channel) for model in models for channel in channels):
                print(model, channel, file=sys.stderr)
                for prompt in PROMPTS:
                    url = f"{serve.url}/upstream/{model}/channel/{channel}/v1"
                    run_episode(url, model, prompt, False, 2, TOOLS, "You are a library assistant.")
            serve.stop()
        print(cli("sql", "--db", serve.db, SUMMARY).out)
        print(
            cli("sql", "--db", serve.db, "SELECT model, channel, turn, outcome, content FROM v_exchanges").out
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
