"""A thread pool that returns results in order, and runs only a little ahead of its consumer."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")


def shared_out(values: Sequence[A], threads: int, most: int) -> Iterator[Sequence[A]]:
    """Split `values` into tasks of up to `most`, small enough that the threads finish together."""
    step = min(max(len(values) // (16 * threads), 1), most)
    return (values[start : start + step] for start in range(0, len(values), step))


def ordered_map(
    function: Callable[[A], B], values: Iterable[A], threads: int, *, in_turns: bool = False
) -> Iterator[B]:
    """Map `function` on threads, in order. Unlike `Executor.map`, hold a bounded number of results.

    With `in_turns`, the threads work only while the consumer waits. Use it if the consumer computes
    on every core, since a consumer thread that had to share its core would hold up the rest.
    """
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[B]] = deque()
    try:
        for value in values:
            pending.append(pool.submit(function, value))
            if in_turns and len(pending) == threads:
                yield from [pending.popleft().result() for _ in range(threads)]
            elif len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
