"""Free text as the vectors of a frozen, pretrained sentence encoder.

The models are those of Reimers and Gurevych, "Sentence-BERT" (EMNLP 2019), run by their library.
"""

import functools
import hashlib
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from driftfed._support.arrays import Floats
from driftfed._support.vector_cache import cached_vectors, key_of
from driftfed.errors import InputError

# The files that decide a model's vectors. No others are downloaded, and none of them is code or a pickle.
_MODEL_FILES = (
    "*.safetensors",
    "*.safetensors.index.json",
    "*config*.json",
    "modules.json",
    "*token*.json",
    "*vocab.*",
    "*merges.txt",
    "*.model",
)
_OTHER_FILES = ("onnx/*", "openvino/*", ".*", "data_config.json")
_ENTRY_SIZE = 0.5  # This is the root mean square of a vector's entries.


class SentenceEncoder:
    """Maps texts to vectors with a pretrained model, pooled as that model's own configuration says.

    Parameters
    ----------
    name
        A model's id on the Hugging Face hub, or a folder that holds one. Its weights must be safetensors.

    Attributes
    ----------
    width
        The length of a vector.
    digest
        A hash of the weights, the tokenizer and the configuration. It is the same wherever the model is kept.
    """

    def __init__(self, name: str) -> None:
        _require_extra()
        with _without_progress_bars():
            folder = _model_folder(name)
            _require_safetensors(name, folder)
            self._model = _load(name, folder)
        self.name = name
        self.width: int = self._model.get_embedding_dimension()
        self.digest = _digest_of(folder)

    def __call__(self, texts: Sequence[str | None]) -> Floats:
        """Return a float32 vector for each text, which is zeros for a missing or blank one.

        A text is cut at the model's limit on tokens. Each is encoded once, and its vector is kept on disk.
        """
        stripped = [(text or "").strip() for text in texts]
        distinct = list(dict.fromkeys(filter(None, stripped)))
        unit_vectors = cached_vectors(
            f"sentences-{self.digest}",
            [key_of(text.encode()) for text in distinct],
            self.width,
            lambda rows: self._encoded([distinct[row] for row in rows]),
        )
        position = {text: row for row, text in enumerate(distinct)}
        filled = [row for row, text in enumerate(stripped) if text]
        vectors = np.zeros((len(texts), self.width), np.float32)
        vectors[filled] = unit_vectors[[position[stripped[row]] for row in filled]]
        vectors *= _ENTRY_SIZE * math.sqrt(self.width)
        return vectors

    def __reduce__(self) -> tuple[Any, ...]:
        """Send a worker process the model's name and digest instead of its weights."""
        return _same_encoder, (self.name, self.digest)

    def _encoded(self, texts: list[str]) -> Floats:
        return self._model.encode(texts, normalize_embeddings=True, show_progress_bar=False)


@functools.cache
def sentence_encoder(name: str) -> SentenceEncoder:
    """Return the encoder of this name, which each process loads once."""
    return SentenceEncoder(name)


def _same_encoder(name: str, digest: str) -> SentenceEncoder:
    """Return the encoder of this name, provided that it has these weights."""
    encoder = sentence_encoder(name)
    if encoder.digest != digest:
        raise InputError(f"The text model {name!r} has other weights here than where the run was started.")
    return encoder


def _require_extra() -> None:
    """Say what to install if the encoder's library is missing."""
    try:
        import sentence_transformers  # noqa: F401
    except ImportError as error:
        raise InputError(
            f"A text model needs PyTorch and sentence-transformers ({error}). "
            "Install driftfed with its extra: pip install 'driftfed[torch]'."
        ) from None


@contextmanager
def _without_progress_bars() -> Iterator[None]:
    """Hide the libraries' progress bars, which every process would print even for a model that is on disk."""
    from transformers.utils import logging

    showed_progress = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if showed_progress:
            logging.enable_progress_bar()


def _model_folder(name: str) -> Path:
    """Return the folder of this name, or else the folder that the hub's model is downloaded to."""
    from huggingface_hub import snapshot_download

    folder = Path(name).expanduser()
    if name and folder.is_dir():
        return folder
    try:
        return Path(snapshot_download(name, allow_patterns=list(_MODEL_FILES), ignore_patterns=list(_OTHER_FILES)))
    except Exception as error:  # The hub's client raises its transport's errors as well as its own.
        raise InputError(
            f"The text model {name!r} is not a folder, and cannot be downloaded from the Hugging Face hub "
            f"({type(error).__name__}). Check the name, or copy the model to this machine and name its folder."
        ) from None


def _require_safetensors(name: str, folder: Path) -> None:
    """Refuse a model without safetensors, or with a layer for which the library would fall back on a pickle."""
    layers = [file.parent for file in folder.rglob("pytorch_model.bin") if file.parent != folder]
    pickled_layer = any(not (layer / "model.safetensors").is_file() for layer in layers)
    if pickled_layer or not any(folder.rglob("*.safetensors")):
        raise InputError(
            f"The text model {name!r} does not have all its weights as safetensors. "
            "Other formats are pickles, which can run code, so they are not loaded."
        )


def _load(name: str, folder: Path) -> Any:
    """Load the model in this folder, in float32 on the CPU, without running any code of its own."""
    from sentence_transformers import SentenceTransformer

    try:
        return SentenceTransformer(
            str(folder),
            device="cpu",
            local_files_only=True,
            trust_remote_code=False,
            model_kwargs={"use_safetensors": True, "dtype": "float32"},
        )
    except Exception as error:  # Each kind of file has its own reader, with errors of its own.
        reason = str(error).partition("\n")[0].rstrip(". ")
        raise InputError(f"The text model {name!r} cannot be loaded: {reason}.") from None


def _digest_of(folder: Path) -> str:
    """Return a hash of the names and contents of the model's files."""
    from huggingface_hub.utils import filter_repo_objects  # type: ignore[attr-defined]

    paths = sorted(file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file())
    digest = hashlib.sha256()
    for path in filter_repo_objects(paths, allow_patterns=list(_MODEL_FILES), ignore_patterns=list(_OTHER_FILES)):
        with (folder / path).open("rb") as file:
            digest.update(path.encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
