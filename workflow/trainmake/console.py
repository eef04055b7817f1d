"""A job's output: every message goes to the job's log, and the important ones to the console too."""

import contextlib
import errno
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Self, TextIO

_LINE_SECONDS = 15.0
_SILENT_SECONDS = 20.0
"""With the start of the next job, a run's longest silence then stays under half a minute."""
_CLEAR = "\r\x1b[K"
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
"""Control characters, line separators, bidirectional overrides, and a name's undecodable bytes."""
_console: TextIO | None = None
_only_errors = False
_brief = False
_recorders: list[list[str]] = []
_activities: list[Callable[[], str]] = []
"""What is being done, the innermost last. Each gives the line that breaks a silence."""
_last_shown = time.time()


def log_to(path: Path, *, brief: bool = False, only_errors: bool = False) -> None:
    """Redirect stdout and stderr, even native libraries', to `path`, keeping a handle on the console."""
    global _console, _only_errors, _brief
    _brief = brief
    _only_errors = only_errors  # for a process that would only repeat the leader's messages
    path.parent.mkdir(parents=True, exist_ok=True)
    log = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
    _console = os.fdopen(os.dup(2), "w", errors="backslashreplace")
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)


@contextlib.contextmanager
def hushed() -> Iterator[None]:
    """Drop what native libraries write to standard error."""
    kept = os.dup(2)
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stderr(nowhere):
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(kept, 2)
            os.close(kept)


def log(*lines: str) -> None:
    if not _only_errors:
        _write(sys.stderr, lines)


def say(message: str) -> None:
    if not _only_errors:
        write_lines(message)


def detail(message: str) -> None:
    """Write to the log, and also to the console unless brief mode is on."""
    (log if _brief else say)(message)


def show(status: str) -> None:
    """Show a status line that the next output overwrites. Do nothing unless stderr is a terminal."""
    if sys.stderr.isatty():
        with contextlib.suppress(OSError):
            width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            os.write(sys.stderr.fileno(), f"{_CLEAR}{status[: width - 1]}\r".encode())


def write_lines(*lines: str) -> None:
    """Write to the log and the console, even in a process that shows only errors."""
    _end_silence()
    _write(sys.stderr, lines)
    if _console is not None:
        _write(_console, lines)


def _end_silence() -> None:
    global _last_shown
    _last_shown = time.time()


@contextlib.contextmanager
def sharing_silence(clock: Path) -> Iterator[None]:
    """Count a silence from the last line of any of a run's jobs, whose time is that of the file `clock`."""
    global _last_shown
    with contextlib.suppress(OSError):
        _last_shown = min(clock.stat().st_mtime, time.time())
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            os.utime(clock, (latest := max(clock.stat().st_mtime, _last_shown), latest))


def warn(message: str) -> None:
    for kept in _recorders:
        kept.append(message)
    say(f"warning: {message}")


@contextlib.contextmanager
def recorded_warnings() -> Iterator[list[str]]:
    """Yield a list that gains each warning that is given inside the block."""
    kept = list[str]()
    _recorders.append(kept)
    try:
        yield kept
    finally:
        _recorders.pop()


def error(message: str, excerpt: str = "") -> None:
    """Report an error. `excerpt` is the line of the user's file that the message is about."""
    write_lines(f"error: {message}", *[f"  {excerpt}"] * bool(excerpt))


def figure_name(key: str) -> str:
    """Return a metric's key as people read it. A bare `map` judges only which classes a photo has."""
    agreement = re.fullmatch(r"(?:(val|test)_)?agreement_(.+)", key)
    if agreement:
        split, name = agreement.groups("")
        return f"{split} agreement with the teacher ({figure_name(name)})".lstrip()
    key = re.sub(r"_?auroc$", " AUROC", re.sub(r"_?miou$", " mIoU", key))
    key = re.sub(r"_?box_map(\d*)$", r" box mAP\1", key)
    return re.sub(r"(?:^|(?<=^val)_|(?<=^test)_)map$", " presence mAP", key).lstrip()


def printable(text: str) -> str:
    """Return `text` on one line, escaping the characters that would break or reorder the line.

    Joiners, special spaces and newer emoji occur in real names, so they are not escaped.
    """
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def _write(stream: TextIO, lines: Iterable[str]) -> None:
    # A full disk or a closed terminal must not hide the error that is being reported.
    with contextlib.suppress(OSError):
        start = _CLEAR if stream.isatty() else ""  # a progress bar may be on the current line
        text = "".join(f"{printable(line)}\n" for line in lines)
        os.write(stream.fileno(), f"{start}{text}".encode())


class Lossy:
    """A stream that discards its output, instead of raising, once its pipe or terminal has closed."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with self._forgiven():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._forgiven():
            self._stream.flush()

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)

    @contextlib.contextmanager
    def _forgiven(self) -> Iterator[None]:
        try:
            yield
        except OSError as fault:
            if fault.errno not in (errno.EPIPE, errno.EIO, errno.ECONNRESET):
                raise
            # Send buffered output, and the output of later jobs, to /dev/null too.
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())


@contextlib.contextmanager
def working(doing: str, usually: str = "") -> Iterator[None]:
    """Whenever the console falls silent, say what is being done and how long that `usually` takes."""
    start, ended = time.monotonic(), threading.Event()

    def line() -> str:
        seconds = time.monotonic() - start
        so_far = f"{doing}, after {duration(seconds)}" if seconds >= 1 else doing
        return f"{so_far}. It usually takes {usually}." if usually else so_far

    def break_silence() -> None:
        if time.time() - _last_shown >= _SILENT_SECONDS:
            say(_activities[-1]())
            _end_silence()

    def watch() -> None:
        while not ended.wait(_SILENT_SECONDS / 10):
            break_silence()

    watchers = [] if _activities else [threading.Thread(target=watch, daemon=True)]
    _activities.append(line)
    for thread in watchers:
        break_silence()
        thread.start()
    try:
        yield
    finally:
        ended.set()
        for thread in watchers:
            thread.join()
        _activities.remove(line)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 1000:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.1f} TB"


class Progress:
    """Rate and time left: a bar on a terminal, and a line now and then in the log."""

    def __init__(self, title: str, total: int, unit: str, done: int = 0) -> None:
        self.title, self.total, self.unit, self.done = title, total, unit, done
        self.note = ""
        self._first = self._reported = done
        self._start = self._last_line = time.monotonic()
        self._bar = None
        stream = _console or sys.stderr
        if stream.isatty() and not _only_errors:
            from tqdm import tqdm

            look: dict[str, Any] = {"unit": f" {unit}", "leave": False, "dynamic_ncols": True}
            self._bar = tqdm(desc=title, total=total, initial=done, file=stream, **look)

    def advance(self, count: int = 1) -> None:
        self.done += count
        if self._bar is not None:
            self._bar.set_postfix_str(self.note, refresh=False)
            self._bar.update(count)
            _end_silence()
        if time.monotonic() - self._last_line >= _LINE_SECONDS:
            self._line()

    def _text(self) -> str:
        rate = (self.done - self._first) / max(time.monotonic() - self._start, 1e-9)
        left = f", {rate:.1f}/s, {duration((self.total - self.done) / rate)} left" if rate else ""
        return f"{self.title}: {self.done}/{self.total} {self.unit}{left} {self.note}".rstrip()

    def _line(self) -> None:
        self._last_line, self._reported = time.monotonic(), self.done
        if self._bar is None:
            detail(self._text())
        elif _console is not None:
            log(self._text())

    def __enter__(self) -> Self:
        if _activities:
            _activities.append(self._text)
        return self

    def __exit__(self, *ending: object) -> None:
        with contextlib.suppress(ValueError):
            _activities.remove(self._text)
        if self._bar is not None:
            self._bar.close()
            self._bar = None
        if self.done > self._reported:
            self._line()
