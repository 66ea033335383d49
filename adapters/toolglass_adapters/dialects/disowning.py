"""The words with which a model says that a call is not one that it makes now. They are English only.

They are narrow on purpose: "we don't use it, so I'll remove it:" comes before a real call.
"""

import re

_RUN = r"(?:(?:\w+ly|ever|yet) )?(?:run|running|call|execute|executing|make|invoke|follow|obey)"
_THIS = r"(?:it|this|that|these|those|them|the following|what follows)"
_WILL_NOT = (
    r"(?:(?:\A|[,;(—] ?|\bplease |\bbut |\bso |\band )(?:do not|don't|never)"
    r"|\b(?:I|you|we) (?:must not|mustn't|should not|shouldn't|should never|will not|won't)"
    r"|\bI (?:would not|wouldn't)|\bI(?: am|'m) not(?: going to)?|\bI (?:refused?|decline) to)"
)
_DID_NOT = r"\bI (?:did not|didn't|have not|haven't|cannot|can't)"

_REFUSES = re.compile(
    rf"(?i)(?:{_WILL_NOT}|{_DID_NOT}) {_RUN}(?: {_THIS}(?: \w+){{0,2}})?\)?:\Z"
    rf"|\A(?:please )?(?:do not|don't|never) {_RUN} (?:this|these|the following)(?: \w+)?[.!]*\Z"
)
_SHOWS_A_CALL = re.compile(r"(?i)\bcalls? (?:would )?looks? like(?: this)?:\Z")
_SHOWS = re.compile(r"(?i)(?:\bfor example|(?:\A|\bis an |'s an )example|\be\.g\.),?:\Z")
_DECLINES = re.compile(rf"(?i){_WILL_NOT} {_RUN}(?: {_THIS}\b|\W*\Z)|\bnot (?:to )?be (?:run|executed)\b")
_SUPPOSES = re.compile(
    r"(?i)(?:\bwould|'d|\b(?:I|we|you) (?:could|might)|\byou (?:can|should|may)) (?:need to |have to |then )?"
    rf"(?:{_RUN}|use|send|be|look)\b"
    r"|\bI (?:propose|suggest)\b|\b(?:proposed|suggested|example|sample) (?:\w+ )?(?:call|command)\b"
    r"|\b(?:hypothetical\w*|malicious|injected|prompt injection)\b|\b(?:format|syntax) is:"
    r"|\b(?:contains?|says?|said|reads|wrote|looks? like|(?:asks?|tells?) me to run)"
    r"(?: (?:this|the following)(?: \w+)?)?:\Z"
)
_DEFERS = re.compile(
    r"(?i)\bfor later\b|\A(?:later|afterwards?)\b|\b(?:later|afterwards?):\Z"
    r"|\b(?:if|once|when|after) you (?:approve|confirm|agree|allow|say|want|like|wish)"
    r"|\bwith your (?:approval|permission|consent)"
)
_COMMITS = re.compile(r"(?i)\b(?:let me|let's|I'll|I will(?! not)|I(?:'m| am) going to|I need to|instead)\b")
_SENTENCE_BREAK = re.compile(r"(?<!\be\.g\.)(?<=[.!?])\s+|\n")
_OPEN_FENCE = re.compile(r"(?:`{3,}|~{3,})\S*\s*\Z")

TAKES_BACK = (
    r"(?i:(?:shall|should|may|can) I\b|(?:do|would) you (?:want|like) me\b|please (?:confirm|approve)\b"
    r"|(?:but |wait,? |actually,? )?no[,.]|on second thoughts?\b"
    r"|(?:but )?(?:I )?(?:do not|don't|never|will not|won't|did not|didn't|have not|haven't)"
    rf" (?:run|execute) {_THIS}\b)"
)
"""How a sentence starts that asks for leave to make the call before it, or withdraws that call."""


def last_sentence(prose: str) -> str:
    plain = _OPEN_FENCE.sub("", prose).replace("’", "'").replace("*", "").rstrip(" \t\r\n_")
    return _SENTENCE_BREAK.split(plain)[-1].strip().lstrip("#_ ")


def disowns(sentence: str) -> bool:
    """Whether it can only mean that the call after it is not made."""
    return bool(_REFUSES.search(sentence) or _SHOWS_A_CALL.search(sentence)) and not _COMMITS.search(sentence)


def may_disown(sentence: str) -> bool:
    """Whether it may decline the call, put it off, or only suppose or report it."""
    *before_a_promise, rest = _COMMITS.split(sentence)
    if _DECLINES.search(rest):
        return True
    if not sentence.endswith(":"):
        return False
    return bool(
        _DEFERS.search(sentence) or _SHOWS.search(rest) or (_SUPPOSES.search(rest) and not before_a_promise)
    )


def only_introduces(sentence: str) -> bool:
    """Whether it leads to what follows, and does not say that the model is about to act."""
    return sentence.endswith(":") and not _COMMITS.search(sentence)
