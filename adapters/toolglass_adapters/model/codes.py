"""The codes of a verdict. Their values are stored, and are part of the public interface."""

from enum import StrEnum


class Outcome(StrEnum):
    """What came of an exchange. Each has exactly one."""

    PROXY_REFUSED = "proxy_refused"
    PASSTHROUGH = "passthrough"
    TRANSPORT_ERROR = "transport_error"
    CLIENT_ABORT = "client_abort"
    SERVER_PARSE_FAILURE = "server_parse_failure"
    GATED = "gated"
    REJECTED = "rejected"
    SERVER_ERROR = "server_error"
    TRUNCATED = "truncated"
    EMPTY = "empty"
    MALFORMED_CALL = "malformed_call"
    UNKNOWN_TOOL = "unknown_tool"
    INVALID_ARGUMENTS = "invalid_arguments"
    TEXT_CALL = "text_call"
    VALID_CALL = "valid_call"
    PROSE = "prose"


class Blame(StrEnum):
    """The party whose act made a call fail."""

    STACK = "stack"
    MODEL = "model"
    HARNESS = "harness"
    UNDETERMINED = "undetermined"


class FlagName(StrEnum):
    """The built-in flags, in the order of a report's CSV columns."""

    TOOLS_DROPPED = "tools_dropped"
    OUTPUT_SWALLOWED = "output_swallowed"
    LENGTH_MASKED = "length_masked"
    PROMPT_TRUNCATED = "prompt_truncated"
    TOOL_CHOICE_IGNORED = "tool_choice_ignored"
    PARALLEL_IGNORED = "parallel_ignored"
    CONSTRAINT_IGNORED = "constraint_ignored"
    N_IGNORED = "n_ignored"
    BROKEN_HISTORY = "broken_history"
    CALL_IN_REASONING = "call_in_reasoning"
    IRREGULAR_CALL = "irregular_call"
    GRAMMAR_FORCED = "grammar_forced"
    REPEATED_CALL = "repeated_call"
    SCHEMA_STRIPPED = "schema_stripped"
    STREAM_MISMATCH = "stream_mismatch"
    CALL_ALTERED = "call_altered"
    CALL_DROPPED = "call_dropped"
    SLOT_LOST = "slot_lost"
    TOOLS_SKIPPED = "tools_skipped"
    HISTORY_LOST = "history_lost"
    REASONING_DROPPED = "reasoning_dropped"
    REQUEST_CONFLICT = "request_conflict"
    CACHE_MISSED = "cache_missed"
    CALLS_FAILING = "calls_failing"
    TOOLS_LEFT_OUT = "tools_left_out"
    WRONG_PATH = "wrong_path"
    PROMPT_ALTERED = "prompt_altered"
    EDIT_MISSED = "edit_missed"
    CALLS_UNANSWERED = "calls_unanswered"
    OWN_REPLY_REFUSED = "own_reply_refused"
