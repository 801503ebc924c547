"""Ways to score a clip against enrolled speakers. None of them touches a gallery's file."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from earmark.methods.classifier import Classifier

# By name, so that listing the methods imports none of them.
CLASSIFIERS = {
    "gmm": "gmm.Gmm",
    "gmm-mce": "gmm_mce.GmmMce",
    "ubm": "ubm.Ubm",
    "ubm-mce": "ubm_mce.UbmMce",
    "svm": "svm.Svm",
    "dsw": "dsw.Dsw",
    "dsw-plus": "dsw.DswPlus",
    "hmm": "hmm.Hmm",
    "hmm-mce": "hmm_mce.HmmMce",
}
METHODS = (*CLASSIFIERS, "neural", "builtin", "fusion")


def classifier_named(name: str) -> "type[Classifier]":
    module, attribute = CLASSIFIERS[name].split(".")
    found: type[Classifier] = getattr(import_module(f"{__name__}.{module}"), attribute)
    return found
