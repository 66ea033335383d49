"""Long prompts are kept in parts, which the turns of a conversation share. `v_evidence` joins them."""

from alembic import op
from sqlalchemy import Column, Integer, LargeBinary, Text
from sqlalchemy.dialects.postgresql import TEXT

revision = "0016"
down_revision = "0015"

ID = Text().with_variant(TEXT(collation="C"), "postgresql")
PARTS = """
    FROM prompt_parts p JOIN prompt_texts t ON t.hash = p.hash
    WHERE p.exchange_id = o.exchange_id AND p.position = o.position
"""
JOINED = {
    "sqlite": f"SELECT group_concat(text, '') FROM (SELECT t.text {PARTS} ORDER BY p.part)",
    "postgresql": f"SELECT string_agg(t.text, '' ORDER BY p.part) {PARTS}",
}
V_EVIDENCE = """
    SELECT exchange_id, position, observed_at, kind,
           CASE WHEN kind IN ('sample', 'stream', 'raw') THEN 1 ELSE 0 END AS fresh,
           applies, coalesce(({joined}), o.text) AS text,
           tokens, outcome, reply, reproduces, forced, probe_id
    FROM observations o
"""


def upgrade() -> None:
    op.create_table(
        "prompt_texts", Column("hash", LargeBinary, primary_key=True), Column("text", Text, nullable=False)
    )
    op.create_table(
        "prompt_parts",
        Column("exchange_id", ID, primary_key=True),
        Column("position", Integer, primary_key=True, autoincrement=False),
        Column("part", Integer, primary_key=True, autoincrement=False),
        Column("hash", LargeBinary, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("prompt_parts_hash", "prompt_parts", ["hash"])
    engine = op.get_bind().dialect.name
    query = V_EVIDENCE.format(joined=JOINED[engine])
    if engine == "sqlite":
        op.execute("DROP VIEW v_evidence")
        op.execute(f"CREATE VIEW v_evidence AS {query}")
    else:  # which keeps its grants, and the views that users have built on it
        op.execute(f"CREATE OR REPLACE VIEW v_evidence AS {query}")
