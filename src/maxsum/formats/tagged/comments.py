"""Which lines of CoNLL columns are comments. `#` is also a word, and starts a hashtag."""

import re
from collections.abc import Set
from itertools import pairwise

import numpy as np

from maxsum.core.arrays import Flags
from maxsum.formats.tagged.tokens import Text

_KEY_AND_VALUE = re.compile(r"# *[\w.-]+ = ")
_HAS_KEY = re.compile(r"#( \S.*=|[\w.-]+=| [\w.-]+: )")
_SPACED = re.compile(r"# +\S")
_LABEL_OR_SIGN = re.compile(r"O|[BIESLUM]-\S+|\W+|_")


def find_comments(
    text: Text, lines: list[str], separator: str, fits: Flags, marked: list[int], labels: Set[str]
) -> list[int]:
    """The comments among the `marked` lines, which start with `#`.

    They are those that do not fit the columns, and of those above a sentence's first token:

    - any of the form `# key = value`;
    - one that ends in no value of the last column, if it has a `key=`, or if most sentences have
      such a line.
    """
    above: dict[int, None] = {}
    for place in marked:
        if not place or not lines[place - 1] or place - 1 in above:
            above[place] = None
    comments = [place for place in marked if not fits[place]]
    for place in comments:
        is_inside = place not in above and any(lines[place + 1 : place + 2])
        if is_inside and lines[place][1:2].isalnum() and not lines[place + 1].startswith("#"):
            text.warn(place, f"{lines[place]!r:.60} does not fit the columns, so it is a comment")
            break

    def last(place: int) -> str:
        return lines[place].rpartition(separator)[2]

    unsure = []
    for place in (place for place in above if fits[place]):
        is_bare = separator not in (line := lines[place])
        if _KEY_AND_VALUE.match(line) or (is_bare and _SPACED.match(line)):
            comments.append(place)
        elif not (is_bare or last(place) in labels or _LABEL_OR_SIGN.fullmatch(last(place))):
            unsure.append(place)
    if not unsure:
        return comments
    known = {last(place) for place in np.flatnonzero(fits).tolist() if place not in above}
    unknown = [place for place in unsure if last(place) not in known]
    comments += [place for place in unknown if _HAS_KEY.match(lines[place])]
    doubtful = [place for place in unknown if not _HAS_KEY.match(lines[place])]
    spaced = [place for place in doubtful if _SPACED.match(lines[place])]
    n_sentences = sum(bool(b) and not a for a, b in pairwise(["", *lines]))
    if 2 * len(spaced) >= n_sentences and len(set(map(last, spaced))) > 1:
        return comments + spaced
    if spaced or len(set(map(last, doubtful))) > 2:
        place = (spaced or doubtful)[0]
        text.warn(
            place,
            f"{lines[place]!r:.60} is read as a token, but may be a comment: "
            "train with --comments or --no-comments to say which",
        )
    return comments
