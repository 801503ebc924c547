"""The closed-set classifiers of Suh and Kim (2014) and of Wang and Fan (2002), and the names of all methods."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from earmark.methods.classifier import Classifier

# The classes are given by name, so that listing the methods imports none of them.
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
    """The class of the method `name`, which is imported now."""
    module, attribute = CLASSIFIERS[name].split(".")
    found: type[Classifier] = getattr(import_module(f"{__name__}.{module}"), attribute)
    return found
