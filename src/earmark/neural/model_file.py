"""Where a model comes from: a file that the user names, the cache, or a pinned download."""

import logging
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from textwrap import shorten

from earmark.errors import ModelError
from earmark.neural import download
from earmark.neural.cache import cache_folder, discard_unless

ModelPath = str | os.PathLike[str] | None

_ADDRESS = re.compile(r"https?://\S+")  # The remedy names the file once, so the cause need not.


@dataclass(frozen=True)
class PinnedModel:
    """One exact model file, and where to get it.

    It is `file` in a revision of a Hugging Face repository, and may also be published at `second_source`. `size` is in
    bytes. The environment variable `variable` names a local file to use instead.
    """

    role: str
    title: str
    variable: str
    repository: str
    revision: str
    file: str
    sha256: str
    size: int
    second_source: str | None = None

    def find(self, named: ModelPath = None) -> Path | None:
        """The model's file if it is on disk. A file that is named, here or in the environment, must exist."""
        setting = f"--model or {self.variable}" if named else self.variable
        if named := named or os.environ.get(self.variable):
            if not Path(named).is_file():
                raise ModelError(f"{named}: no such {self.role} model; correct {setting}")
            return Path(named)
        return next((path for path in self.cache_paths if path.is_file() and path.stat().st_size == self.size), None)

    def require(self, named: ModelPath = None) -> Path:
        """The model's file, downloaded if it is not on disk."""
        return self.find(named) or self._download()

    @property
    def cache_paths(self) -> tuple[Path, Path]:
        """The file's place in the hub client's cache, and its place if it came by any other way."""
        # The hub documents this layout, and importing its client to ask would slow every start.
        repository = cache_folder() / f"models--{self.repository.replace('/', '--')}"
        return repository / "snapshots" / self.revision / self.file, cache_folder() / self.file

    def discard_damaged(self) -> None:
        """Delete a cached copy whose checksum is wrong, so that it is downloaded again."""
        for path in self.cache_paths:
            with suppress(OSError):
                discard_unless(path, self.sha256)

    def _download(self) -> Path:
        def announce() -> None:
            logging.getLogger("earmark").info("Downloading the %s model (%.0f MB), once.", self.role, self.size / 1e6)

        self.discard_damaged()
        sources = [partial(download.from_hub, self.repository, self.revision, self.file)]
        # Someone who names a mirror has chosen whom earmark may contact.
        if (url := self.second_source) and not os.environ.get("HF_ENDPOINT"):
            sources.append(partial(download.from_url, url, self.cache_paths[1], self.size))
        causes = []
        for fetch in sources:
            try:
                return fetch(self.sha256, announce)
            except Exception as error:  # The hub's client lets through the errors of whichever HTTP library it uses.
                causes.append(shorten(_ADDRESS.sub("", str(error)).strip() or type(error).__name__, 100))
        causes_text = ", and from its second source: ".join(causes)
        raise ModelError(
            f"the {self.role} model could not be downloaded ({causes_text}); try again online, "
            f"or get {self.file} from huggingface.co/{self.repository} and name it in {self.variable}"
        )


_CAMPPLUS = "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx"
EMBEDDING_MODEL = PinnedModel(
    role="neural",
    title="CAM++",
    variable="EARMARK_MODEL",
    repository="csukuangfj/speaker-embedding-models",
    revision="0743f301363dec56491a490f6d6cbc9d67f9a3bf",
    file=_CAMPPLUS,
    sha256="aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2",
    size=28_281_164,
    # The release's name is misspelt at its source.
    second_source=f"https://github.com/k2-fsa/sherpa-onnx/releases/download/speaker-recongition-models/{_CAMPPLUS}",
)
SEGMENTATION_MODEL = PinnedModel(
    role="segmentation",
    title="pyannote segmentation-3.0",
    variable="EARMARK_SEGMENTATION_MODEL",
    repository="onnx-community/pyannote-segmentation-3.0",
    revision="733a93b6473d019a773298e08cefa686894b1854",
    file="onnx/model.onnx",
    sha256="057ee564753071c0b09b5b611648b50ac188d50846bff5f01e9f7bbf1591ea25",
    size=5_986_908,
)


def find_model(named: ModelPath = None) -> Path | None:
    """The speaker embedding model's file if it is on disk. A file that is named must exist."""
    return EMBEDDING_MODEL.find(named)


def require_model(named: ModelPath = None) -> Path:
    """The speaker embedding model's file, downloaded if it is not on disk."""
    return EMBEDDING_MODEL.require(named)
