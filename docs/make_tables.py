"""Rewrites the tables of the docs that come from the code. A test checks that they are current."""

import re
from pathlib import Path

from toolglass.experiments.pollution import INTERVENTIONS
from toolglass.verdicts.checks import FLAGS
from toolglass.verdicts.checks.prompt import RENDER_HISTORY
from toolglass.verdicts.outcomes import OUTCOMES
from toolglass_adapters.dialects import DIALECTS
from toolglass_adapters.stacks import BY_NAME, KNOWN_ERRORS, STACKS
from toolglass_adapters.stacks.base import Parser

PAGES = sorted(Path(__file__).parent.rglob("*.md"))


GENERAL_FIXES = {name: record.fix for name, record in (OUTCOMES | FLAGS).items() if record.fix}


def table(columns, rows):
    lines = [columns, ["---"] * len(columns), *rows]
    return "".join("| " + " | ".join(cell or "" for cell in line) + " |\n" for line in lines)


def code(text):
    return text and f"`{text}`"


def parser(stack_name, dialect):
    stack = BY_NAME[stack_name]
    usual = stack.parsers.get(dialect, Parser(None))
    said = [code(usual.name)]
    for versions in stack.versions:
        if dialect in versions.parsers:
            span = f"from {versions.since}" if versions.since else f"before {versions.before}"
            said.append(f"({span}, {code(versions.parsers[dialect].name)})")
    return " ".join(filter(None, [*said, usual.note and f"— {usual.note}"]))


def fixes():
    for known in KNOWN_ERRORS.values():
        sign = known.signature
        stack = "any" if known.stack.name == "generic" else known.stack.title
        yield stack, f"`{sign.outcome}`, because {sign.because}", sign.blame, sign.fix
    yield from (("any", code(cause), "", fix) for cause, fix in GENERAL_FIXES.items())
    yield "any", "`prompt_truncated`, because the template leaves out a kind of message", "", RENDER_HISTORY
    for stack in STACKS:
        yield from ((stack.title, code(cause), "", fix) for cause, fix in stack.fixes.items())


TABLES = {
    "outcomes": table(["Outcome", "Meaning"], [(code(one.name), one.meaning) for one in OUTCOMES.values()]),
    "flags": table(
        ["Flag", "Sign"],
        [(code(name), meaning) for name, meaning in ((name, flag.meaning) for name, flag in FLAGS.items())],
    ),
    "stacks": table(
        ["Stack", "`stack`", "Known from"],
        [
            (
                one.title,
                code(one.name),
                "a live server" if one.seen_live else "its source, docs and bug reports",
            )
            for one in STACKS
        ],
    ),
    "fixes": table(["Stack", "Fault", "Blame", "Fix"], sorted(fixes(), key=lambda row: row[0].lower())),
    "interventions": table(
        ["`intervention`", "For cases that want", "The earlier turns"],
        [
            (code(name), "a call" if one.for_calls else "no call", one.history)
            for name, one in INTERVENTIONS.items()
        ],
    ),
    "queries": table(
        ["Query", "Answers"],
        [
            (
                f"[{path.stem}](../../dashboards/sql/{path.name})",  # from reference/sql.md
                path.read_text().removeprefix("-- ").partition("?")[0] + "?",
            )
            for path in sorted((Path(__file__).parents[1] / "dashboards/sql").glob("*.sql"))
        ],
    ),
    "dialects": table(
        ["`dialect`", "Format", "Parser on vLLM", "Parser on SGLang"],
        [
            (code(one.name), one.title, parser("vllm", one.name), parser("sglang", one.name))
            for one in DIALECTS
        ],
    ),
}


def current(page):
    block = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.S)
    return block.sub(lambda found: f"{found[1]}\n{TABLES[found[2]]}\n{found[3]}", page.read_text())


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(current(page))
