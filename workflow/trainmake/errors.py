"""The error that a user can fix, and the messages that explain other failures."""

import difflib
import errno
import os
import shutil
from collections.abc import Iterable, Iterator

_TRANSIENT = (
    *(errno.EIO, errno.ESTALE, errno.EAGAIN, errno.EBUSY, errno.ENOLCK, errno.ETIMEDOUT),
    *(errno.ENOTCONN, errno.ESHUTDOWN, errno.ECONNRESET, errno.ECONNABORTED),
    *(errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENETDOWN, errno.ENETUNREACH),
)


class UserError(Exception):
    """A fault in the config, the data or the machine. Its message names the cause and the fix."""

    def __init__(self, message: str, excerpt: str = "") -> None:
        """`excerpt` is the line of the user's file that the message is about."""
        super().__init__(message)
        self.excerpt = excerpt


class Stopped(BaseException):
    """The job was asked to stop. Like KeyboardInterrupt, it passes through `except Exception`."""

    def __init__(self, message: str, *, saved: bool) -> None:
        super().__init__(message)
        self.saved = saved
        """Whether the job was stopped inside a loop that saves its progress."""


class Abandoned(BaseException):
    """Another of the job's processes has ended. That process reports the cause."""


def nearest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the choice closest to `word`, or lists all the choices."""
    options = sorted(choices)
    close = difflib.get_close_matches(word, options, n=1)
    if close:
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(options)}." if options else "There are none."


def examples(names: Iterable[object], limit: int = 3) -> str:
    listed = [str(name) for name in names]
    more = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + more


def first_line(fault: BaseException) -> str:
    """Return the first line of an exception's message, without the advice or stack that follows."""
    return str(fault).strip().partition("\n")[0][:400]


def explain(error: BaseException) -> str | None:
    """Return the message for a failure that is not a bug, or None if the traceback should be shown."""
    if _disk_is_full(error):
        return (
            "no space left on the disk. Nothing finished is lost: make room "
            "(`trainmake gc` lists what can go) and run the same command again."
        )
    if isinstance(error, UserError):
        return str(error)
    if is_out_of_memory(error):
        return "out of memory. Lower `batch`, raise a model's `accumulate`, or give the job more memory."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return None


def is_out_of_memory(error: BaseException) -> bool:
    # torch reports a failed allocation as a RuntimeError.
    text = str(error) if isinstance(error, RuntimeError) else ""
    return isinstance(error, MemoryError) or "allocate memory" in text or "out of memory" in text


def is_transient(error: BaseException) -> bool:
    """Whether the error is a transient file-system or network fault, so that a retry may succeed."""
    # Native libraries, and runtimes in a subprocess, report only the errno's text, not its number.
    return any(
        (isinstance(cause, OSError) and cause.errno in _TRANSIENT)
        or any(os.strerror(code) in str(cause) for code in _TRANSIENT)
        for cause in _causes(error)
    )


def _disk_is_full(error: BaseException) -> bool:
    codes = (cause.errno for cause in _causes(error) if isinstance(cause, OSError))
    if not {errno.ENOSPC, errno.EDQUOT}.isdisjoint(codes):
        return True
    # Native libraries report a failed write in their own ways.
    return not isinstance(error, UserError) and shutil.disk_usage(".").free < 1 << 16


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
