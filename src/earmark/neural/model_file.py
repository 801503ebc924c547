"""Where the neural model comes from: a file the user names, the cache, or a pinned download."""

import hashlib
import logging
import os
import shutil
import tempfile
from pathlib import Path

from earmark.errors import ModelError

REPOSITORY = "csukuangfj/speaker-embedding-models"
REVISION = "0743f301363dec56491a490f6d6cbc9d67f9a3bf"
FILE = "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx"
SHA256 = "aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2"
_SCRATCH = "download-"
_REMEDY = f"try again online, or get {FILE} from huggingface.co/{REPOSITORY} and name it in EARMARK_MODEL"


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "earmark")


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def find_model(named: str | os.PathLike[str] | None = None) -> Path | None:
    """The model if it is on disk. One that is named must exist."""
    if named := named or os.environ.get("EARMARK_MODEL"):
        if not Path(named).is_file():
            raise ModelError(f"{named}: no such neural model; correct --model or EARMARK_MODEL")
        return Path(named)
    cached = cache_folder() / FILE
    return cached if cached.is_file() else None


def require_model(named: str | os.PathLike[str] | None = None) -> Path:
    """The model, downloaded if need be."""
    return find_model(named) or _download()


def _download() -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # else its requests describe the user's tools
    import huggingface_hub as hub

    folder = cache_folder()
    try:
        # Asking first fails within seconds when offline, where the download itself would keep retrying.
        hub.get_hf_file_metadata(hub.hf_hub_url(REPOSITORY, FILE, revision=REVISION), timeout=4, token=False)
        logging.getLogger("earmark").info("Downloading the neural model (28 MB), once.")
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=folder) as scratch:
            path = Path(hub.hf_hub_download(REPOSITORY, FILE, revision=REVISION, local_dir=scratch, token=False))
            if digest(path) != SHA256:  # the hub's client checks only the size
                raise ValueError("its checksum is wrong")
            with path.open("r+b") as file:
                os.fsync(file.fileno())
            path.replace(folder / FILE)
    except Exception as error:  # the hub's client lets through the errors of whichever HTTP library it uses
        if not find_model():  # another process may have got it, and cleared this one's attempt away
            cause = (str(error).strip() or type(error).__name__).splitlines()[0]
            raise ModelError(f"the neural model could not be downloaded ({cause}); {_REMEDY}") from error
    for abandoned in folder.glob(f"{_SCRATCH}*"):  # by downloads that were killed
        shutil.rmtree(abandoned, ignore_errors=True)
    return folder / FILE
