"""Parameters that several routes take."""

from typing import Annotated, Any

from fastapi import Path, Query

Name = Annotated[str, Path(description="A speaker's name, percent-encoded.", examples=["Ann"])]
FalseAccept = Annotated[
    float | None,
    Query(description="The share of strangers' clips that may get a name. By default it is the gallery's own rate."),
]


def given(**options: Any) -> dict[str, Any]:
    """The options that the caller set, so that the gallery's own defaults hold for the rest."""
    return {name: value for name, value in options.items() if value is not None}
