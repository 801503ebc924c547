"""The pretrained speaker embedding: CAM++ on ONNX Runtime."""

from earmark.neural.model_file import find_model, require_model
from earmark.neural.network import Network

__all__ = ["Network", "find_model", "require_model"]
