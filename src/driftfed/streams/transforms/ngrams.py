"""Free text as hashed words and pairs of words, and telling free text from other strings.

This is the hashing trick (Weinberger et al., "Feature Hashing for Large Scale Multitask Learning", ICML 2009). It has
no vocabulary, so every client and every later file gives the same features. Stored weights depend on each detail here.
"""

from __future__ import annotations

import itertools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# The patterns are for Polars, since Python's `re` knows no scripts and cuts a word at each combining vowel.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_WORD = "|".join(
    [
        rf"{_UNSPACED}\p{{M}}*",  # One character of a script without spaces counts as a word.
        r"\d+(?:[.,]\d+)+",  # So does a number such as 1,200.5.
        rf"[\p{{L}}\p{{N}}][\p{{L}}\p{{M}}\p{{N}}--{_UNSPACED}]*",
        r"[\p{Sc}\p{So}%]",  # Currency signs and emoji carry meaning, unlike punctuation.
    ]
)
_ACCENTS = re.compile("[\u0300-\u036f\u00ad]")  # Those of Latin, Greek and Cyrillic letters, and the soft hyphen.

_PAIR_WEIGHT = 0.5  # Pairs are rarer than words, and so noisier.
_ROW_NORM = 4.0  # A short text's entries are then near 1, like a standardised number or a one-hot category.
_BATCH_TEXTS = 10_000  # The words of this many texts are held at a time.

_SAMPLE_TEXTS = 1_000
_SAMPLE_CHARACTERS = 500
_FEWEST_DISTINCT = 10
_FEWEST_WORDS = 3.0  # Prose has at least this many words in an average text.
_CHARACTERS_IN_WORD = 2  # This is about the length of a word in a script without spaces.
_FEWEST_DIFFERENT_WORDS = 12
_LEAST_UNREPEATED_SHARE = 0.2  # Categories come again and again, and sentences seldom do.
_MANY_DISTINCT = 100  # So many different texts are prose even if they repeat, provided that they are sentences.
_SENTENCE_WORDS = 5.0
_LEAST_PLAIN_SHARE = 0.6  # Dates and codes are mostly digits and signs.
_PLAIN_WORD = r"^[\p{P}<]*\p{L}[\p{L}\p{M}'\u2019-]*[\p{P}>]*$"
_ADDRESS = r"^(?:\w+://\S+$|[A-Za-z]:[\\/]|[~.]{0,2}[\\/]\S)|[\\/].*\.[A-Za-z]\w{1,4}$"
_CALENDAR_WORD = (
    r"(?i)\b(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?|jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?"
    r"|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?|[ap]m)\b|[年月日時分秒]"
)


def hashed_ngrams(texts: Sequence[str | None], buckets: int) -> csr_array:
    """Return a row of float32 features for each text, from its words and its pairs of neighbouring words.

    A word that occurs n times weighs 1 + ln n, and a pair half of that. MurmurHash3 gives each its bucket and its
    sign. The row is then scaled to a Euclidean norm of 4, or is all zeros if the text has no word.

    >>> features = hashed_ngrams(["Pump leaks", "PUMP leaks!", None], 4096)
    >>> features.shape, features.nnz, (features[[0]] != features[[1]]).nnz
    ((3, 4096), 6, 0)
    """
    from scipy.sparse import csr_array
    from sklearn.feature_extraction import FeatureHasher
    from sklearn.preprocessing import normalize

    if len(texts) == 0:
        return csr_array((0, buckets), dtype=np.float32)
    hasher = FeatureHasher(buckets, input_type="dict", alternate_sign=True)
    sums = hasher.transform(map(_weighted_terms, _words_of_each(texts)))
    sums.eliminate_zeros()
    return csr_array(normalize(sums) * _ROW_NORM, dtype=np.float32)


def _folded(text: str) -> str:
    """Return the text in one Unicode form, without case or accents."""
    decomposed = unicodedata.normalize("NFKD", text).casefold()
    return unicodedata.normalize("NFC", _ACCENTS.sub("", decomposed))


def _words_of_each(texts: Sequence[str | None]) -> Iterator[list[str]]:
    """Yield the list of each text's words."""
    for start in range(0, len(texts), _BATCH_TEXTS):
        folded = [_folded(text or "") for text in texts[start : start + _BATCH_TEXTS]]
        yield from pl.Series(folded, dtype=pl.String).str.extract_all(_WORD).to_list()


def _weighted_terms(words: list[str]) -> dict[str, float]:
    """Return the weight of each word and of each pair of neighbouring words."""
    weights = {word: 1 + math.log(count) for word, count in Counter(words).items()}
    for pair, count in Counter(itertools.pairwise(words)).items():
        weights[" ".join(pair)] = _PAIR_WEIGHT * (1 + math.log(count))
    return weights


def looks_like_prose(texts: pl.Series) -> bool:
    """Return whether these strings are free text, and not categories, codes, addresses of files, dates or ids.

    Free text seldom repeats, has several words to a text, and is mostly made of plain words, of which there are many.
    It is judged by a fixed sample, so a long column costs little more than a short one.
    """
    sample = _sample_of(texts)
    distinct = sample.unique()
    if len(distinct) < _FEWEST_DISTINCT:
        return False
    repeats = sample.is_unique().sum() < _LEAST_UNREPEATED_SHARE * len(sample)
    if repeats and len(distinct) < _MANY_DISTINCT:
        return False
    if distinct.str.contains(_ADDRESS).sum() > len(distinct) / 2:
        return False
    spaced = distinct.str.replace_all(_CALENDAR_WORD, "0").str.replace_all(
        rf"(?:{_UNSPACED}\p{{M}}*){{1,{_CHARACTERS_IN_WORD}}}", " $0 "
    )
    pieces = spaced.str.extract_all(r"\S*[\p{L}\p{N}]\S*").explode().drop_nulls()
    words = pieces.filter(pieces.str.contains(_PLAIN_WORD))
    return (
        len(words) >= (_SENTENCE_WORDS if repeats else _FEWEST_WORDS) * len(distinct)
        and len(words) >= _LEAST_PLAIN_SHARE * len(pieces)
        and words.n_unique() >= _FEWEST_DIFFERENT_WORDS
    )


def _sample_of(texts: pl.Series) -> pl.Series:
    """Return the beginnings of some of the texts that are not blank, drawn from the whole column."""
    present = texts.drop_nulls()
    rows = np.random.default_rng(0).choice(len(present), min(len(present), _SAMPLE_TEXTS), replace=False)
    sample = present.gather(rows).cast(pl.String).str.head(_SAMPLE_CHARACTERS).str.strip_chars()
    return sample.filter(sample != "")
