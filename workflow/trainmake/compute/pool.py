"""Mapping a function on threads or processes that run only a little ahead of their consumer."""

import contextlib
import gc
import multiprocessing
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar, cast

from trainmake.compute import signals
from trainmake.compute.threads import keep_freed_memory

A = TypeVar("A")
B = TypeVar("B")
CAN_FORK = sys.platform == "linux"
"""Only Linux can safely fork a process that has loaded native libraries."""
_MANY = 5000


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


def forked_map(function: Callable[[A], B], values: Sequence[A], processes: int) -> Iterator[B]:
    """Map `function` in forks of this process, in any order. If this one dies, they end after their task.

    Each has a pipe of its own. The standard pools share one, and can hang when a process is killed.
    """
    context, forks = multiprocessing.get_context("fork"), dict[Connection, BaseProcess]()
    try:
        for number in range(processes):
            ours, theirs = context.Pipe(duplex=False)
            share = (function, values[number::processes], theirs, [*forks, ours])
            started = context.Process(target=_work, args=share)
            started.start()
            forks[ours] = started
            theirs.close()
        while forks:
            for pipe in cast(list[Connection], wait(list(forks))):
                try:
                    result, fault = pipe.recv()
                except (EOFError, OSError):
                    fork = forks.pop(pipe)
                    fork.join()
                    if fork.exitcode:
                        raise MemoryError("a process was killed, most often for memory") from None
                    continue
                if fault:
                    raise fault
                yield result
    finally:
        for fork in forks.values():
            fork.kill()
            fork.join()


def many_mapped(
    function: Callable[[Sequence[A]], B], tasks: Sequence[Sequence[A]], threads: int
) -> Iterator[B]:
    """Map over tasks of small items, in any order. On very many, threads would mostly wait for each other."""
    forks = CAN_FORK and threads > 1 and sum(map(len, tasks)) >= _MANY
    return (forked_map if forks else ordered_map)(function, tasks, threads)


def _work(
    function: Callable[[Any], Any],
    values: Sequence[Any],
    pipe: Connection,
    others: list[Connection],
) -> None:
    gc.freeze()  # a collection would copy all the parent's objects
    keep_freed_memory()
    signals.install(lambda number: None)  # the parent decides when to stop
    for other in others:
        other.close()
    with contextlib.suppress(BrokenPipeError):
        for value in values:
            try:
                pipe.send((function(value), None))
            except Exception as fault:
                pipe.send((None, fault))
