"""`earmark background`: learn, from many people's speech, everything that a gallery starts from."""

from earmark.training.build import train_background

__all__ = ["train_background"]
