"""The choice of a method, as a gallery stores it."""

import json
from dataclasses import asdict, dataclass

from earmark.errors import UsageError
from earmark.methods import CLASSIFIERS, METHODS
from earmark.methods.classifier import PRESETS

_PAPERS_METHOD = {"suh-kim": "dsw-plus", "wang-fan": "hmm-mce"}  # for a preset with no method named
_MOST_COMPONENTS = 4096


@dataclass(frozen=True)
class MethodSettings:
    """A method's name and, for the papers' methods, its preset and sizes.

    `automatic` says that the user named no method, so that `builtin` may move up to `fusion`.
    """

    method: str
    preset: str | None = None
    components: int | None = None
    classes: int | None = None
    automatic: bool = False

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise UsageError(f"there is no method {self.method!r}; choose from auto, {', '.join(METHODS)}")
        if self.preset is not None and self.preset not in PRESETS:
            raise UsageError(f"there is no preset {self.preset!r}; choose from {', '.join(PRESETS)}")
        if self.method not in CLASSIFIERS and (self.preset, self.components, self.classes) != (None,) * 3:
            raise UsageError(f"a preset, components and classes apply only to {', '.join(CLASSIFIERS)}")
        for size in self.components, self.classes:
            if size is not None and not 2 <= size <= _MOST_COMPONENTS:
                raise UsageError(f"components and classes run from 2 to {_MOST_COMPONENTS}, not {size}")

    @classmethod
    def chosen(cls, method: str, preset: str | None, components: int | None, classes: int | None) -> "MethodSettings":
        """The settings for a user's options. `auto` alone starts as an `automatic` `builtin`."""
        if method != "auto":
            return cls(method, preset, components, classes)
        if (preset, components, classes) == (None,) * 3:
            return cls("builtin", automatic=True)
        return cls(_PAPERS_METHOD.get(preset or "", "dsw-plus"), preset, components, classes)

    @property
    def awaits_network(self) -> bool:
        """Whether this is `builtin` only for want of the neural model."""
        return self.automatic and self.method == "builtin"

    def as_json(self) -> str:
        """The settings as a JSON object."""
        return json.dumps(asdict(self))
