"""Pools of threads and processes that return results in order, and run only a little ahead of their consumer."""

import gc
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from trainmake.compute import signals

A = TypeVar("A")
B = TypeVar("B")
_adopted: Callable[[Any], Any]
"""In a forked process, the function that it applies."""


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
    try:
        yield from _in_order(pool, function, values, threads, in_turns=in_turns)
    finally:
        pool.shutdown(cancel_futures=True)


def forked_map(function: Callable[[A], B], values: Iterable[A], processes: int) -> Iterator[B]:
    """Like `ordered_map`, but in forks of this process. They end at once when it stops or dies."""
    lifeline = os.pipe()
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(processes, context, _adopt, (function, *lifeline))
    try:
        yield from _in_order(pool, _apply, values, processes)
    except BrokenProcessPool:
        raise MemoryError("a process was killed, as the kernel does for lack of memory") from None
    finally:
        for end in lifeline:
            os.close(end)
        pool.shutdown(cancel_futures=True)


def _adopt(function: Callable[[Any], Any], listening: int, holding: int) -> None:
    global _adopted
    _adopted = function
    gc.freeze()  # a collection would copy all the parent's objects
    signals.install(lambda number: None)  # the parent decides when to stop
    os.close(holding)

    def end_with_parent() -> None:
        os.read(listening, 1)
        os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=end_with_parent, daemon=True).start()


def _apply(value: Any) -> Any:
    return _adopted(value)


def _in_order(
    pool: Executor,
    function: Callable[[A], B],
    values: Iterable[A],
    size: int,
    *,
    in_turns: bool = False,
) -> Iterator[B]:
    pending: deque[Future[B]] = deque()
    for value in values:
        pending.append(pool.submit(function, value))
        if in_turns and len(pending) == size:
            yield from [pending.popleft().result() for _ in range(size)]
        elif len(pending) > 2 * size:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
