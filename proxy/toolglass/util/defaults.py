"""The defaults of the operations, for the Python API, the commands and the web alike.

It imports nothing, so that `--help` can show them at once.
"""

from typing import Final

BY: Final = "stack,model,channel"
RULE: Final = "default"
RATE: Final = "delivered"
MARGIN: Final = "0"
CHECK_MARGIN: Final = "5%"
STRATA: Final = "tag:category"
CONCURRENCY: Final = 4
REPEATS: Final = 1
SEED: Final = 0
DOCTOR_MAX_TOKENS: Final = 128
EXPLAIN_SAMPLE: Final = 5
EXPLAIN_TRIES: Final = 3
EXPLAIN_BUDGET: Final = 80
REPRO_BUDGET: Final = 300
TAIL_LINES: Final = 10
EDGE_SAMPLE: Final = "25%"
KEEP: Final = 2
TASKS: Final = 40
MAX_TURNS: Final = 10
HOPS: Final = "1,2,3,4,5"
POOLS: Final = "few,20"
GENERATED_CASES: Final = 2000
TEST_SHARE: Final = "20%"
VALIDATION_SHARE: Final = "10%"
BATCH_SIZE: Final = 8
LORA_RANK: Final = 16
LORA_LEARNING_RATE: Final = 2e-4
FULL_LEARNING_RATE: Final = 1e-5
REPLY_TOKENS: Final = 128
CHECK_CASES: Final = 64
CALL_TIMEOUT_S: Final = 30
LONGEST_RESULT: Final = 8000
CASES_PER_TOOL: Final = 6
