"""How much of the host's memory a job may still take."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import psutil


def free(root: Path = Path("/")) -> int:
    """Return the bytes of memory still available, within any cgroup limit such as a cluster job's."""
    ours = psutil.Process().memory_info().rss
    return min([psutil.virtual_memory().available, *(limit - ours for limit in _limits(root))])


def _limits(root: Path) -> Iterator[int]:
    """Yield the memory limits of this process's cgroup and its ancestors, under cgroup v1 and v2."""
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            inside = Path(group.lstrip("/"))
            for folder in (inside, *inside.parents):
                path = root / "sys/fs/cgroup" / controllers / folder / name
                if path.exists() and (limit := path.read_text().strip()).isdigit():
                    yield int(limit)
