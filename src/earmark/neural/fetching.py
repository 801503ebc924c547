"""Get the models ready ahead of time, for a machine or an image that will have no network."""

from dataclasses import dataclass
from pathlib import Path

from earmark.errors import ModelError
from earmark.neural.cache import sha256
from earmark.neural.model_file import EMBEDDING_MODEL, SEGMENTATION_MODEL, ModelPath, PinnedModel
from earmark.neural.network import Network
from earmark.neural.runtime import open_session


@dataclass(frozen=True)
class ReadyModel:
    """A model that is on disk and opens.

    `role` is "neural" or "segmentation". `name` is the published model's, or None for any other file. `form` is the
    arithmetic that it runs in, "8-bit" or "float".
    """

    role: str
    name: str | None
    form: str
    bytes: int
    sha256: str
    path: Path


def fetch_models(model: ModelPath = None) -> list[ReadyModel]:
    """Download whichever model is missing or damaged, and prepare the 8-bit graph. `model` is as for `Gallery`."""
    return [fetch_model(EMBEDDING_MODEL, model), fetch_model(SEGMENTATION_MODEL)]


def fetch_model(pinned: PinnedModel, named: ModelPath = None) -> ReadyModel:
    """Get one model ready. Raises ModelError if it cannot be had or does not open."""
    pinned.discard_damaged()
    path, form = pinned.require(named), "float"
    if pinned.role == EMBEDDING_MODEL.role:
        network = Network(path)
        form, _ = network.form, network.extension  # Asking for the extension fits it and caches it.
    else:
        try:
            open_session(path, optimise=False)
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise ModelError(f"{path}: not a usable {pinned.role} model; correct {pinned.variable}") from error
    checksum = sha256(path)
    name = pinned.title if checksum == pinned.sha256 else None
    return ReadyModel(pinned.role, name, form, path.stat().st_size, checksum, path)
