"""Messages that advise only what the running command can do.

The library words a message once for every command, so a remedy may name an option that this command lacks.
"""

import re

from earmark.errors import reword_remedies

_QUOTED_COMMAND = re.compile(r"`earmark [^`]*`")
_OPTION = re.compile(r"(?<![\w-])--[a-z][a-z-]*")

lacking: set[str] = set()
"""The options that other commands have and the running one has not."""


def fitted(message: str) -> str:
    """A message without the advice to use an option that the running command lacks."""
    return reword_remedies(message, _fitted_remedy) if "--" in message else message


def _fitted_remedy(remedy: str) -> str:
    """An option that is one of several alternatives is cut out. Otherwise the whole remedy goes."""
    for option in _unavailable(remedy):
        remedy = re.sub(rf"{option}( [A-Z]+)?, (?=.*\bor )|,? or [^,`]*{option}\b[^,.]*", "", remedy)
    return "" if _unavailable(remedy) else remedy


def _unavailable(remedy: str) -> set[str]:
    """The options in a quoted command are that command's own, so they do not count."""
    return lacking.intersection(_OPTION.findall(_QUOTED_COMMAND.sub("", remedy)))
