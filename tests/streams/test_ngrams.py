import math
import uuid
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.utils import murmurhash3_32

from driftfed.streams.transforms.ngrams import hashed_ngrams, looks_like_prose

BUCKETS = 8192


def dense(*texts):
    return hashed_ngrams(texts, BUCKETS).toarray()


def by_hand(words):
    """The documented formula, for words that each occur once."""
    terms = dict.fromkeys(words, 1.0) | {f"{words[i]} {words[i + 1]}": 0.5 for i in range(len(words) - 1)}
    row = np.zeros(BUCKETS)
    for term, weight in terms.items():
        code = murmurhash3_32(term)
        row[abs(code) % BUCKETS] += math.copysign(weight, code)
    return 4 * row / np.linalg.norm(row)


@pytest.mark.parametrize(
    ("text", "entries"),
    [
        ("pump", {7093: -4.0}),
        ("pump leaks pump", {5863: 0.957086, 6269: 1.914172, 6552: 0.957086, 7093: -3.240975}),
        ("東京", {2636: -2.666667, 4244: 1.333333, 7411: 2.666667}),
    ],
)
def test_the_features_that_stored_runs_depend_on_stay_the_same(text, entries):
    row = hashed_ngrams([text], BUCKETS)
    assert dict(zip(row.indices, row.data, strict=True)) == pytest.approx(entries, abs=1e-6)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Vitamin C, type 2.", "vitamin c type 2"),
        ("B12 costs $1,200.50 (+5%)", "b12 costs $ 1,200.50 5 %"),
        ("CAFÉ Straße ﬁn", "cafe strasse fin"),
        ("cafe\u0301 \uff21\uff22\uff11", "cafe ab1"),
        ("Москва ΟΔΌΣ", "москва οδοσ"),
        ("iPhoneが故障", "iphone が 故 障"),
        ("ﾎﾟﾝﾌﾟ", "ポ ン プ"),
        ("น้ำรั่ว", "น้ํ า รั่ ว"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        ("한국어 문장", "한국어 문장"),
        ("good👍", "good 👍"),
    ],
)
def test_texts_are_cut_into_these_words(text, words):
    assert np.allclose(dense(text)[0], by_hand(words.split()))


def test_a_row_depends_on_its_own_text_alone():
    texts = [f"pump {number} leaks" for number in range(10_003)]
    features = hashed_ngrams(texts, BUCKETS)
    assert (features.dtype, features.shape) == (np.float32, (10_003, BUCKETS))
    assert np.array_equal(features[[0, 10_001]].toarray(), dense(texts[0], texts[10_001]))


def test_texts_without_words_are_zeros():
    assert not dense(None, "", " ... ").any()
    assert hashed_ngrams([], BUCKETS).shape == (0, BUCKETS)


def test_words_that_cancel_in_one_bucket_leave_no_nan():
    assert np.isfinite(hashed_ngrams([f"a{n} b{n} c{n}" for n in range(50)], 1).toarray()).all()


def test_headlines_are_prose_and_nearly_as_useful_as_with_tf_idf(data):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.svm import LinearSVC

    table = pl.read_csv(data / "reuters/headlines.csv.gz")
    assert [column.name for column in table if looks_like_prose(column)] == ["headline"]
    texts = table["headline"].to_list()
    topics = table["topic"].to_numpy()

    def accuracy(x):
        return LinearSVC().fit(x[:6000], topics[:6000]).score(x[6000:], topics[6000:])

    assert accuracy(hashed_ngrams(texts, BUCKETS) / 4) > accuracy(TfidfVectorizer().fit_transform(texts)) - 0.025


def sentences(vocabulary, length, rows=2000, between=" "):
    return [between.join(words) for words in np.random.default_rng(0).choice(list(vocabulary), (rows, length))]


def repeated(texts):
    return np.random.default_rng(0).choice(texts, 5000).tolist()


WORDS = "the pump was leaking, again after we replaced its seal. Customer can't log in since Monday".split()  # noqa: SIM905
TIMES = [datetime(2024, 1, 1) + timedelta(hours=7 * n) for n in range(2000)]
PROSE = {
    "sentences": sentences(WORDS, 8),
    "short notes": sentences(WORDS, 4),
    "a small table": sentences(WORDS, 6, rows=15),
    "mostly empty": [None] * 50_000 + ["", " "] * 100 + sentences(WORDS, 8, rows=200),
    "mostly one answer": ["No comment"] * 12_000 + sentences(WORDS, 8),
    "stock sentences": repeated(sentences(WORDS, 8, rows=300)),
    "with links": [f"{text} https://example.org/a.html or call" for text in sentences(WORDS, 6)],
    "japanese": sentences("ポンプが故障しました水漏れの修理を依頼", 14, between=""),
    "thai": sentences(["น้ำ", "รั่ว", "ปั๊ม", "เสีย", "ซ่อม", "ด่วน"], 6, between=""),
}
NOT_PROSE = {
    "states": repeated(["New South Wales", "Australian Capital Territory", "Victoria"]),
    "answers": repeated(sentences(WORDS, 8, rows=20)),
    "many categories": repeated(sentences(WORDS, 3, rows=300)),
    "names": sentences(WORDS, 2),
    "codes": [f"AB {n} X-{n % 7} Q{n}" for n in range(2000)],
    "ids": [str(uuid.UUID(int=n * 7919**9)) for n in range(2000)],
    "paths": [f"My Photos/{text}.jpg" for text in sentences(WORDS, 6)],
    "windows paths": [f"C:\\{text}" for text in sentences(WORDS, 6)],
    "links": [f"https://example.org/{text}" for text in sentences(WORDS, 6, between="-")],
    "dates": [time.strftime("%A, %B %d, %Y at %I:%M %p") for time in TIMES],
    "japanese dates": [f"{time.year}年{time.month}月{time.day}日 {time.hour}時" for time in TIMES],
    "nulls": [None] * 100,
    "no rows": [],
}


@pytest.mark.parametrize("kind", [*PROSE, *NOT_PROSE])
def test_prose_is_told_from_other_strings(kind):
    assert looks_like_prose(pl.Series((PROSE | NOT_PROSE)[kind], dtype=pl.String)) is (kind in PROSE)
