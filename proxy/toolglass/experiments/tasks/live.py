"""Judges a user's task by the texts that its last reply must hold. Any way to them counts."""

import re
import unicodedata
from functools import partial

from toolglass.experiments.tasks.task import Judgement, Task, Transcript
from toolglass_adapters.formats.gold import Case

_ESCAPE = re.compile(r'\\(?:u([0-9a-fA-F]{4})|([nrt])|(["\\/]))')
_THOUSANDS = re.compile(r"(?<![\d,.])\d{1,3}(?:,\d{3})+(?!,?\d)")
_POWER = re.compile("(?<=[0-9])(?=[\u2070\u00b9\u00b2\u00b3\u2074-\u2079])")
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2212", "''\"\"---")
# Markdown's emphasis, the v of a version, and the T between a date and a time.
_DECORATION = re.compile(r"[*`]|(?<!\w)_+|_+(?!\w)|\bv(?=\d)|(?<=\d)t(?=\d\d:)")
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\ud7ff\uf900-\ufaff"  # such as Thai and Chinese
_TOKEN = re.compile(
    rf"""
    (?: (?<![\w)-]) - )?                                # a sign, and not the dash of a range or a date
    (?: (?<!\d,) \d+ , \d\d? (?! [\d\])] | ,\d )        # a decimal comma, and not a list
      | \d+ (?: [.^] \d+ )*
      | (?<![\w.]) \. \d+ )
    | [^\W{_UNSPACED}]+ (?: \. \d+ )*
    | \S
    """,
    re.VERBOSE,
)
_DECIMAL = re.compile(r"-?\d+\.\d+")


def _tokens(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKC", _POWER.sub("^", text)).translate(_TYPOGRAPHY).casefold()
    plain = _THOUSANDS.sub(lambda found: found[0].replace(",", ""), plain)
    return _TOKEN.findall(_DECORATION.sub(" ", plain))


def _is_same(said: str, wanted: str) -> bool:
    """A reply may end a decimal with more zeros."""
    return said == wanted or (
        said.startswith(wanted)
        and _DECIMAL.fullmatch(said) is not None
        and re.fullmatch("0+" if "." in wanted else r"\.0+", said[len(wanted) :]) is not None
    )


def _unescaped(text: str) -> str:
    """A result is often JSON, in which the answer's characters are escaped."""
    plain = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else found[3] or " ", text)
    return plain.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def holds(text: str, answer: str) -> bool:
    """As whole words and numbers, whatever the capitals and spacing: 42 is not in 142, 4.2 or -42."""
    said, wanted = _tokens(text), _tokens(answer)
    if not wanted:
        return answer.strip() in text
    starts = range(len(said) - len(wanted) + 1)
    return any(all(map(_is_same, said[start : start + len(wanted)], wanted)) for start in starts)


def _judge(answers: tuple[str, ...], transcript: Transcript) -> Judgement:
    """Nothing says which part of a wrong reply is its answer, so only a right one can be grounded."""
    if not all(holds(transcript.said, one) for one in answers):
        return Judgement(False, None)
    results = f"{transcript.results}\n{_unescaped(transcript.results)}"
    return Judgement(True, all(holds(results, one) for one in answers))


def live_task(case: Case) -> Task:
    return Task(case, {}, partial(_judge, case.answers), "\n".join(case.answers))
