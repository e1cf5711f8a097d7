"""Other people's text, made fit to show."""

import re

# Controls, line separators, the marks that reorder text, and what no encoding or XML can hold.
_ACTIVE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]",
)


def printable(text: str, keep: str = "") -> str:
    r"""Spell out each character that would act, as in `\x1b`, unless it is one to `keep`."""
    return _ACTIVE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)
