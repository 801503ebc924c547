"""The server's log, which holds no names, audio or tokens.

Any message may quote a name, a file or an address, so the log is made only of text that stands in the source code.
"""

import logging
import os
import queue
import threading
import time
import traceback
from contextlib import suppress

LOG = logging.getLogger("earmark.server")

_MOST_WAITING_LINES = 10_000


def code_trace(error: BaseException) -> str:
    """The types of an exception and its causes, each with the calls that led to it. It has no message and no path."""
    chain: list[BaseException] = []
    cause: BaseException | None = error
    while cause and not any(cause is seen for seen in chain):
        chain.append(cause)
        cause = cause.__cause__ or cause.__context__
    return "; caused by ".join(f"{type(link).__name__} at {_calls(link)}" for link in chain)


def _calls(error: BaseException) -> str:
    frames = list(traceback.walk_tb(error.__traceback__))[:-9:-1]
    return " < ".join(f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}:{line}" for frame, line in frames)


class _RedactingFormatter(logging.Formatter):
    """Writes the server's own lines whole, and other loggers' lines without the values that were put into them."""

    def format(self, record: logging.LogRecord) -> str:
        if record.name == LOG.name:
            text = record.getMessage()
        else:
            # A message with arguments is a template. One without may have been filled in already, except uvicorn's.
            template = str(record.msg).strip() if record.args or record.name == "uvicorn.error" else "(withheld)"
            text = f"{record.name} at {record.module}:{record.lineno}: {template}"
        if record.exc_info and record.exc_info[1]:
            text += f" {code_trace(record.exc_info[1])}"
        return f"{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime(record.created))} {record.levelname} {text}"


class _BackgroundHandler(logging.Handler):
    """Writes to a file descriptor from a thread, and drops lines if too many wait.

    A pipe that nobody reads would otherwise stop the whole server once it was full. The standard library's
    `QueueListener` would still hang on such a pipe when the program ends.
    """

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._descriptor, self._lines = descriptor, queue.Queue[str](_MOST_WAITING_LINES)
        threading.Thread(target=self._write, daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(queue.Full):
            self._lines.put_nowait(self.format(record))

    def flush(self) -> None:
        """Wait up to a second for the lines in hand. The logging module calls this when the program ends."""
        deadline = time.monotonic() + 1
        while self._lines.unfinished_tasks and time.monotonic() < deadline:
            time.sleep(0.01)

    def _write(self) -> None:
        while True:
            lines = [self._lines.get()]
            time.sleep(0.1)  # Waking for each line would cost a busy server more than the line itself.
            lines += [self._lines.get() for _ in range(self._lines.qsize())]
            for line in lines:
                with suppress(OSError):
                    os.write(self._descriptor, f"{line}\n".encode())
                self._lines.task_done()


def log_to_stderr() -> None:
    """Send all of this process's logging and warnings to standard error, redacted."""
    handler = _BackgroundHandler(2)
    handler.setFormatter(_RedactingFormatter())
    # Some libraries bring handlers of their own, which would write messages whole.
    for logger in list(logging.root.manager.loggerDict.values()):
        if isinstance(logger, logging.Logger):
            logger.handlers, logger.propagate = [], True
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    LOG.setLevel(logging.INFO)
