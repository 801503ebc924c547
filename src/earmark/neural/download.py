"""Download a file with a known checksum, anonymously, through the Hugging Face hub's client."""

import hashlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from earmark.neural.cache import cache_folder, discard_unless, write_whole

LONGEST_WAIT = 30
"""Seconds that a source may take to begin its answer, however long HF_HUB_ETAG_TIMEOUT allows."""

_ONE_DOWNLOAD_AT_A_TIME = threading.Lock()


def from_hub(repository: str, revision: str, file: str, checksum: str, announce: Callable[[], None]) -> Path:
    """Download a file into the hub client's cache, whose locks let processes do so at once.

    `announce` is called when the hub has answered and the transfer begins.
    """
    import huggingface_hub as hub

    with _client_settings() as timeout:
        # Asking first fails at once when offline, where the download itself would keep retrying.
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, file, revision=revision), timeout=timeout, token=False)
        announce()
        path = Path(hub.hf_hub_download(repository, file, revision=revision, cache_dir=cache_folder(), token=False))
    if discard_unless(path, checksum):  # The client checks only the size.
        raise ValueError("its checksum is wrong")
    for killed_download in path.resolve().parent.glob("*.incomplete"):
        killed_download.unlink(missing_ok=True)
    return path


def from_url(url: str, path: Path, size: int, checksum: str, announce: Callable[[], None]) -> Path:
    """Download `size` bytes to `path`. The hub's client does it, so its proxy and offline settings apply."""
    from huggingface_hub import get_session
    from huggingface_hub.utils.tqdm import tqdm

    content = bytearray()
    with _client_settings() as timeout, get_session().stream("GET", url, timeout=timeout) as response:
        if not response.is_success:
            raise ValueError(f"{response.url.host} answered {response.status_code}")
        announce()
        with tqdm(desc=path.name, total=size, unit="B", unit_scale=True, disable=None) as bar:
            for chunk in response.iter_bytes():
                content += chunk
                bar.update(len(chunk))
                if len(content) > size:
                    break
    if hashlib.sha256(content).hexdigest() != checksum:
        raise ValueError("its checksum is wrong")
    write_whole(path, bytes(content))
    return path


@contextmanager
def _client_settings() -> Iterator[int]:
    """Set the hub's client up for our downloads, and give the timeout for a first answer, in seconds.

    Environment variables would come too late if the program that uses earmark has imported the client, and would
    otherwise change that program's own downloads for good.
    """
    from huggingface_hub import constants

    with _ONE_DOWNLOAD_AT_A_TIME:
        timeout = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_WAIT)
        ours = {
            "HF_HUB_ETAG_TIMEOUT": timeout,
            "HF_HUB_DISABLE_TELEMETRY": True,  # Otherwise each request describes the user's tools.
            "HF_HUB_DISABLE_XET": True,  # Xet takes minutes to give up when its servers are out of reach.
            "HF_HUB_DISABLE_SYMLINKS_WARNING": True,  # With one revision of one file, links would save nothing.
            "DOWNLOAD_CHUNK_SIZE": 2**18,  # The progress bar moves once a chunk, and the default is 10 MB.
        }
        theirs = {name: getattr(constants, name) for name in ours}
        vars(constants).update(ours)
        try:
            yield timeout
        finally:
            vars(constants).update(theirs)
