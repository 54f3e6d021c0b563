import json
import shutil
import sys
from copy import deepcopy

import numpy as np
import pytest

from driftfed._support.vector_cache import cached_vectors, key_of
from driftfed.errors import InputError
from driftfed.streams.transforms.sentences import SentenceEncoder, sentence_encoder

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "pump", "valve", "leaks", "works"]
TEXTS = ["the pump leaks", "works", "the valve works the pump leaks"]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """The folder of an untrained BERT, which is pooled by its first token."""
    library = pytest.importorskip("sentence_transformers")
    from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer
    from transformers import BertConfig, BertModel, BertTokenizer

    bare, folder = tmp_path_factory.mktemp("bare"), tmp_path_factory.mktemp("tiny")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    BertModel(BertConfig(vocab_size=len(WORDS), initializer_range=0.5, **sizes)).save_pretrained(bare)
    BertTokenizer(vocab={word: code for code, word in enumerate(WORDS)}).save_pretrained(bare)
    layers = [Transformer(str(bare)), Pooling(8, "cls"), Dense(8, 6)]
    library.SentenceTransformer(modules=layers, device="cpu").save(str(folder), create_model_card=False)
    return folder


@pytest.fixture
def copy(tiny, tmp_path):
    return shutil.copytree(tiny, tmp_path / "copy")


def test_vectors_follow_the_models_own_layers_whatever_the_batch(tiny):
    from safetensors.numpy import load_file
    from transformers import AutoModel, AutoTokenizer

    encoder = SentenceEncoder(str(tiny))
    vectors = encoder([*TEXTS, None, " ", TEXTS[0]])
    assert (encoder.width, vectors.shape, vectors.dtype) == (6, (6, 6), np.float32)
    assert not vectors[3:5].any()
    assert np.array_equal(vectors[5], vectors[0])
    assert encoder([]).shape == (0, 6)

    bert, tokenizer = AutoModel.from_pretrained(tiny), AutoTokenizer.from_pretrained(tiny)
    dense = load_file(tiny / "2_Dense/model.safetensors")
    for text, vector in zip(TEXTS, vectors, strict=False):
        first_token = bert(**tokenizer(text, return_tensors="pt")).last_hidden_state[0, 0].detach().numpy()
        expected = np.tanh(dense["linear.weight"] @ first_token + dense["linear.bias"])
        assert np.allclose(vector, 0.5 * expected / np.sqrt(np.mean(expected**2)), atol=1e-5)


def test_each_text_is_encoded_once_wherever_the_model_is_kept(tiny, copy, tmp_path, monkeypatch):
    from sentence_transformers import SentenceTransformer

    monkeypatch.setenv("DRIFTFED_CACHE", str(tmp_path / "cache"))
    encoded, encode = [], SentenceTransformer.encode

    def spy(model, texts, **settings):
        encoded.extend(texts)
        return encode(model, texts, **settings)

    monkeypatch.setattr(SentenceTransformer, "encode", spy)
    first = SentenceEncoder(str(tiny))(TEXTS * 2)
    assert np.array_equal(SentenceEncoder(str(copy))(TEXTS), first[:3])
    assert encoded == TEXTS


def test_the_digest_follows_the_weights_and_not_the_readme(tiny, copy):
    from safetensors.numpy import load_file, save_file

    original = sentence_encoder(str(tiny))
    assert deepcopy(original) is original is sentence_encoder(str(tiny))
    (copy / "README.md").write_text("A model.")
    before = SentenceEncoder(str(copy))
    assert before.digest == original.digest
    file = copy / "2_Dense/model.safetensors"
    save_file({name: -weights for name, weights in load_file(file).items()}, file)
    assert np.allclose(SentenceEncoder(str(copy))(TEXTS), -original(TEXTS), atol=1e-5)
    with pytest.raises(InputError, match="has other weights"):
        deepcopy(before)


@pytest.mark.parametrize("layer", [".", "2_Dense"])
def test_pickled_weights_are_refused(copy, layer):
    import torch
    from safetensors.torch import load_file

    torch.save(load_file(copy / layer / "model.safetensors"), copy / layer / "pytorch_model.bin")
    (copy / layer / "model.safetensors").unlink()
    with pytest.raises(InputError, match="safetensors"):
        SentenceEncoder(str(copy))


def test_a_models_own_code_is_not_run(copy):
    (copy / "custom.py").write_text(f"open({str(copy / 'ran')!r}, 'w').close()\nclass Layer: ...")
    modules = json.loads((copy / "modules.json").read_text())
    modules[-1]["type"] = "custom.Layer"
    (copy / "modules.json").write_text(json.dumps(modules))
    with pytest.raises(InputError, match="cannot be loaded"):
        SentenceEncoder(str(copy))
    assert not (copy / "ran").exists()


def test_a_damaged_or_absent_model_is_named(copy):
    (copy / "model.safetensors").write_bytes(b"damaged")
    with pytest.raises(InputError, match="copy' cannot be loaded"):
        SentenceEncoder(str(copy))
    with pytest.raises(InputError, match="absent' is not a folder"):
        SentenceEncoder(str(copy / "absent"))


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(InputError, match=r"pip install 'driftfed\[torch\]'"):
        SentenceEncoder("any")


def test_of_two_processes_that_compute_a_vector_at_once_the_first_wins():
    keys = [key_of(b"text")]

    def overtaken(rows):
        cached_vectors("race", keys, 2, lambda rows: np.ones((1, 2)))
        return np.zeros((1, 2))

    assert cached_vectors("race", keys, 2, overtaken).tolist() == [[1, 1]]


def test_a_model_from_the_hub_puts_like_meanings_together(data):
    pytest.importorskip("sentence_transformers")
    encoder = sentence_encoder("sentence-transformers/all-MiniLM-L6-v2")
    leak, drip, profit = encoder(["The pump is leaking.", "Water drips from a pipe.", "Quarterly profits rose."])
    assert encoder.width == 384
    assert leak.std() == pytest.approx(0.5, abs=0.01)
    assert leak @ drip > leak @ profit + 0.2 * (leak @ leak)
