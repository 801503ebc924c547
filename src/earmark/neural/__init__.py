"""Pretrained networks on ONNX Runtime: their files, and the speaker embedding."""

from earmark.neural.fetching import ReadyModel, fetch_models
from earmark.neural.model_file import EMBEDDING_MODEL, SEGMENTATION_MODEL, PinnedModel, find_model, require_model
from earmark.neural.network import Network, load_network
from earmark.neural.runtime import open_session
from earmark.neural.spec import ModelSpec

__all__ = [
    "EMBEDDING_MODEL",
    "SEGMENTATION_MODEL",
    "ModelSpec",
    "Network",
    "PinnedModel",
    "ReadyModel",
    "fetch_models",
    "find_model",
    "load_network",
    "open_session",
    "require_model",
]
