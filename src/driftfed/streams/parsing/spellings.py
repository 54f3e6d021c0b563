"""Which spellings in a column are one name, and which known name a later spelling stands for."""

from collections import defaultdict
from collections.abc import Sequence

from driftfed._support.names import TRUTH_PAIRS, are_truth_values, name_key, normalised, plain_number


def _truth_groups(spellings: Sequence[str]) -> list[list[str]] | None:
    """Return the spellings of false and those of true, if a column holds both and nothing else.

    Each group is led by a word of the same pair, such as "no" and "yes", so that false sorts before true.
    """
    if not are_truth_values(spellings):
        return None
    words = {spelling: name_key(spelling, truth=False) for spelling in spellings}
    groups = [[spelling for spelling in spellings if name_key(spelling) == value] for value in "01"]
    if not all(groups):
        return None
    pair = next((pair for pair in TRUTH_PAIRS if set(pair) <= set(words.values())), None)
    if pair is None:
        return [[word, *group] for word, group in zip(TRUTH_PAIRS[0], groups, strict=True)]
    return [sorted(group, key=lambda spelling: words[spelling] not in pair) for group in groups]


def group_spellings(spellings: Sequence[str], as_written: bool) -> list[list[str]]:
    """Group a column's spellings, which come commonest first, by the name that they spell. A name leads its group.

    Whole numbers are one name in any notation, unless fractions among them suggest codes such as 250.0 and 250.01.
    Letter case, spacing, a last dot and the words for true and false tell names apart only ``as_written``.
    """
    if not as_written and (groups := _truth_groups(spellings)):
        return groups
    numbers = {spelling: plain_number(spelling) for spelling in spellings}
    all_whole = not any(number and "." in number for number in numbers.values())
    by_key = defaultdict(list)
    for spelling, number in numbers.items():
        if number and all_whole:
            by_key[number].append(spelling)
        else:
            by_key[spelling if as_written else normalised(spelling).rstrip(".")].append(spelling)
    return [sorted(group, key=lambda spelling: spelling != numbers[spelling]) for group in by_key.values()]


def _both_truth_values(spellings: Sequence[str], known: Sequence[str]) -> bool:
    """Return whether the known names are true and false, and the spellings that could be those are too."""
    candidates = [spelling for spelling in spellings if are_truth_values([spelling])]
    if len({name_key(name) for name in known}) == 1:  # a lone F shows nothing by itself
        return are_truth_values([*known, *candidates])
    return are_truth_values(known) and are_truth_values(candidates)


def match_spellings(spellings: Sequence[str], known: Sequence[str], as_written: bool) -> dict[str, str]:
    """Map each spelling to the known name that it spells, if there is one.

    >>> match_spellings(["1.0", "FALSE", "maybe"], ["no", "yes"], as_written=False)
    {'1.0': 'yes', 'FALSE': 'no'}
    """
    written = set(spellings)
    if written.issubset(known):
        return {spelling: spelling for spelling in spellings}
    is_truth = _both_truth_values(spellings, known)

    def keys(name: str) -> list[tuple[str, str]]:
        """Return the ways in which a name can match, from the strictest to the loosest."""
        ways = [("as written", name)]
        if not as_written:
            ways += [("in any case", normalised(name)), ("in any notation", name_key(name, truth=False))]
        elif number := plain_number(name):
            ways.append(("in any notation", number))
        return [*ways, ("as a truth value", name_key(name))] if is_truth else ways

    by_key = {key: name for name in reversed(known) for key in keys(name)}
    matched = {}
    for spelling in spellings:
        name = next((by_key[key] for key in keys(spelling) if key in by_key), None)
        is_other_code = name != spelling and name in written and "." in (plain_number(spelling) or "")  # 1.1, 1.10
        if name is not None and not is_other_code:
            matched[spelling] = name
    return matched
