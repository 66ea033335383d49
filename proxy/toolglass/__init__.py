"""Toolglass: a transparent recording proxy for LLM tool calls.

    harness <-> relay <-> serving stack
                  | raw bytes, appended
                spool -> recorder: classify, link -> database -> report, SQL

`relay` moves bytes and parses nothing. `classify` and `analysis` are pure, `store` does their I/O, and
`experiments` holds all that sends requests of its own. docs/architecture.md has the reasons.
"""
