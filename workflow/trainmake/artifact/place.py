"""The file system behind a remote. Passing errors are retried, and no error reads as an absent file."""

import errno
import functools
from collections.abc import Callable
from posixpath import dirname
from typing import Any, TypeVar

from trainmake.errors import UserError, first_line, is_transient

T = TypeVar("T")
_BUCKETS = {"s3", "gs", "abfs"}
"""Protocols on which an upload is atomic, and there are no folders to make."""
_TRIES = 3
_RETRIES = {"mode": "standard", "total_max_attempts": _TRIES}
_OPTIONS = {"s3": {"config_kwargs": {"connect_timeout": 5, "retries": _RETRIES}}}
"""botocore repeats a single request, such as one part of an upload, after a 500, a 503 or a timeout."""


class Unreachable(UserError):
    """The remote cannot be read or written at present."""


def _may_pass(fault: BaseException) -> bool:
    return isinstance(fault, ConnectionError | TimeoutError | EOFError) or is_transient(fault)


class Place:
    def __init__(self, url: str) -> None:
        self.url = url

    @functools.cached_property
    def _opened(self) -> tuple[Any, str]:
        import fsspec

        scheme = fsspec.utils.get_protocol(self.url)
        try:
            fsspec.get_filesystem_class(scheme)
        except (ImportError, ValueError) as fault:
            advice = "Run `pip install s3fs`" if scheme == "s3" else fault
            raise UserError(f"config: remote: {scheme}:// cannot be opened. {advice}.") from None
        # A new instance, because a cached one may hold a connection that was lost.
        options = _OPTIONS.get(scheme, {})
        system, root = fsspec.url_to_fs(self.url, skip_instance_cache=True, **options)
        root = root.rstrip("/")
        self._require_home(system, root)
        return system, root

    def _close(self) -> None:
        vars(self).pop("_opened", None)

    @staticmethod
    def protocols(system: Any) -> set[str]:
        return {system.protocol} if isinstance(system.protocol, str) else set(system.protocol)

    @classmethod
    def is_bucket(cls, system: Any) -> bool:
        return bool(cls.protocols(system) & _BUCKETS)

    def _require_home(self, system: Any, root: str) -> None:
        """Tell a remote that is yet to be written from a mistyped bucket, or a disk that is not mounted."""
        is_bucket = self.is_bucket(system)
        try:
            if is_bucket:
                system.info(root.partition("/")[0])
            elif self.protocols(system) & {"file", "sftp", "ftp", "smb"}:
                system.info(dirname(root) or "/")
        except FileNotFoundError:
            home = f"the bucket {root.partition('/')[0]}" if is_bucket else dirname(root)
            raise NotADirectoryError(f"{home} is not there, or not mounted") from None
        except PermissionError:
            pass  # it is there, and the user's rights begin below it

    def do(self, name: str, action: Callable[[Any, str], T], *, writes: bool = False) -> T:
        """Return `action(file system, path of name)`. With `writes`, a full disk is the remote's."""
        import tenacity

        def attempt() -> T:
            system, root = self._opened
            system.invalidate_cache()
            return action(system, f"{root}/{name}")

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            stop=tenacity.stop_after_attempt(_TRIES),
            wait=tenacity.wait_exponential(0.5),
            before_sleep=lambda state: self._close(),
            reraise=True,
        )
        try:
            return retrying(attempt)
        except UserError:
            raise
        except Exception as fault:  # each file system's library has its own exception types
            if not writes or getattr(fault, "errno", None) not in (errno.ENOSPC, errno.EDQUOT):
                reason = first_line(fault) or type(fault).__name__
                raise Unreachable(f"the remote {self.url} cannot be used: {reason}") from fault
        # Raised without its cause, which would pass for a full local disk.
        raise Unreachable(f"the remote {self.url} is full. Make room there, and push again")

    def unless_absent(self, name: str, action: Callable[[Any, str], T]) -> T | None:
        """Like `do`, but return None if the remote is at hand and has no such file."""

        def attempt(system: Any, path: str) -> T | None:
            try:
                return action(system, path)
            except FileNotFoundError:
                if not self.is_bucket(system):
                    self._require_home(*self._opened)
                return None

        return self.do(name, attempt)
