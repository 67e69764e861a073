"""A sentence-embedding model in ONNX form. Importing this module needs the extra `semantic`."""

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

# Set before the import, which would otherwise create a device id and queue an event for Microsoft.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer
from tokenizers.models import WordPiece

from ledger.errors import InputError, StorageError, run

# In order of preference: 8-bit weights are a quarter of the size, and faster.
WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
TOKENIZER = "tokenizer.json"
MAX_TOKENS = 256
_RECENT = 500
_PLAIN_WORD = re.compile(r"(?<![\w/.`-])[^\W\d_]{3,}(?![\w/(`-]|\.\w)")  # not in a path or an identifier
_SAMPLED_CHARS, _FEW_WORDS, _KNOWN_SHARE = 1000, 4, 0.5
REVISIONS = {"Xenova/all-MiniLM-L6-v2": "751bff37182d3f1213fa05d7196b954e230abad9"}

Vector = NDArray[np.int8]


class Model:
    """Safe to share between threads."""

    def __init__(self, folder: Path) -> None:
        weights = next((folder / name for name in WEIGHTS if (folder / name).is_file()), None)
        if weights is None or not (folder / TOKENIZER).is_file():
            raise InputError(
                f"{folder} has no model. "
                + run("semantic", "enable")
                + f" with a model's name, or with a folder that has {TOKENIZER} and model.onnx."
            )
        self._recent: dict[bytes, bytes] = {}
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # leaves the other cores to `remember`
        options.log_severity_level = 4
        try:
            onnxruntime.disable_telemetry_events()
            with weights.open("rb") as file:
                self.digest = hashlib.file_digest(file, "sha256").hexdigest()
            self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
            self._tokenizer.no_padding()
            # Other tokenizers mark the start of a word, and are mostly made for many languages.
            is_wordpiece = isinstance(self._tokenizer.model, WordPiece)
            self._is_multilingual = not is_wordpiece or self._tokenizer.get_vocab_size() > 60_000
            self._tokenizer.enable_truncation(MAX_TOKENS)
            self._session = onnxruntime.InferenceSession(str(weights), options, ["CPUExecutionProvider"])
            self._inputs = [each.name for each in self._session.get_inputs()]
            self.dimensions = len(self.embed("a trial"))
        except Exception as error:  # both libraries raise plain `Exception`s
            raise InputError(
                f"The model in {folder} cannot be used ({str(error)[:200]}). "
                + run("semantic", "enable")
                + " with a sentence-embedding model in ONNX form.",
                code="invalid_file",
            ) from error

    def embed(self, text: str) -> Vector:
        """Embed one text. With 8-bit weights, batching would make each vector depend on the others."""
        ids = np.array([self._tokenizer.encode(text[: MAX_TOKENS * 16]).ids], dtype=np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = self._session.run(None, {name: feed[name] for name in self._inputs})[0][0]
        pooled = output.mean(axis=0) if output.ndim == 2 else output
        vector: Vector = np.rint(pooled * (127 / (np.abs(pooled).max() or 1))).astype(np.int8)
        return vector

    def embed_each(self, texts: Iterable[str]) -> bytes:
        return b"".join(self.embed(text).tobytes() for text in texts)

    def can_read(self, text: str, *, may_be_typo: bool = False) -> bool:
        """Return whether the text is in a language that the model knows.

        To a model for one language, any two texts in another are alike. It has few of that one's words whole.
        A word or two may just be rare ones, unless they `may_be_typo`s.
        """
        words = _PLAIN_WORD.findall(text[:_SAMPLED_CHARS])
        if not words and not text.isascii():  # two characters are a word in some scripts
            words = [word for word in re.findall(r"[^\W\d_]+", text[:_SAMPLED_CHARS]) if not word.isascii()]
        is_short = len(words) < _FEW_WORDS and all(map(str.isascii, words))
        if self._is_multilingual or (is_short and not may_be_typo):
            return True
        known = sum(self._tokenizer.token_to_id(word.lower()) is not None for word in words)
        return known >= _KNOWN_SHARE * len(words)

    def embed_again(self, text: str) -> bytes:
        """Like `embed`, for a text that the next calls may repeat. It is remembered by its hash."""
        key = hashlib.sha256(text.encode(errors="replace")).digest()
        if (vector := self._recent.get(key)) is None:
            if len(self._recent) > _RECENT:
                self._recent = {}
            vector = self._recent[key] = self.embed(text).tobytes()
        return vector


def download(name: str) -> Path:
    """Download a model's two files into the Hugging Face cache, and return their folder."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError

    revision = REVISIONS.get(name)
    is_offline = False
    try:
        tokenizer = Path(hf_hub_download(name, TOKENIZER, revision=revision))
        for weights in WEIGHTS:
            try:
                hf_hub_download(name, weights, revision=revision)
                return tokenizer.parent
            except RemoteEntryNotFoundError:
                continue
            except LocalEntryNotFoundError:  # the cache may still have the next choice
                is_offline = True
    except LocalEntryNotFoundError:
        is_offline = True
    except Exception as error:  # the hub's, its HTTP client's and the disk's
        raise StorageError(
            f"Could not download the model {name} ({type(error).__name__}). Check its name and the network, "
            "or pass a folder that contains the model."
        ) from error
    if is_offline:
        raise StorageError(
            f"The model {name} needs a download: some of its files are not on this machine, and Hugging Face "
            "cannot be reached. Connect to the network, unset HF_HUB_OFFLINE if it is set, and try again. "
            "Or pass a folder that contains the model.",
            code="remote_failed",
        )
    raise InputError(f"The model {name} has no ONNX weights. Choose one that has onnx/model.onnx.")
