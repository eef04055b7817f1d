"""Work on threads, in order, and only a little ahead of its consumer."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")


def shared_out(values: Sequence[A], threads: int, most: int) -> Iterator[Sequence[A]]:
    """Tasks of up to `most` values, but small enough that the threads finish together."""
    step = min(max(len(values) // (16 * threads), 1), most)
    return (values[start : start + step] for start in range(0, len(values), step))


def ordered_map(
    function: Callable[[A], B], values: Iterable[A], threads: int, *, in_turns: bool = False
) -> Iterator[B]:
    """Unlike `Executor.map`, this holds a bounded number of results.

    `in_turns` works only while the consumer waits. That suits one that computes on every core,
    since all of its threads would wait for the one that had to share.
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
