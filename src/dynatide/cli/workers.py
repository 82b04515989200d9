"""Spread replays over the machine's cores."""

import os
import signal
from argparse import ArgumentParser
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from multiprocessing import get_context

from dynatide.errors import DynatideError


def add_jobs_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--jobs",
        type=int,
        choices=range(1, 61),  # Windows allows no more
        default=min(8, os.cpu_count() or 1),
        metavar="N",
        help="processes to replay in (default: one a core, up to 8)",
    )


def spread[T, R](work: Callable[[T], R], tasks: Iterable[T], jobs: int) -> Iterator[R]:
    """Results in order. Tasks are drawn just ahead of the work, so few are in memory at once."""
    if jobs <= 1:
        yield from map(work, tasks)
        return
    # Spawned, since forking a process that has open connections is not safe everywhere.
    die_quietly = (signal.SIGINT, signal.SIG_DFL)  # at Ctrl-C
    pool = ProcessPoolExecutor(jobs, get_context("spawn"), signal.signal, die_quietly)
    running: deque[Future[R]] = deque()
    try:
        for task in tasks:
            running.append(pool.submit(work, task))
            if len(running) > 4 * jobs:  # one may take as long as several others
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    except BrokenExecutor:
        raise DynatideError("A worker died, perhaps for lack of memory. Try --jobs 1.") from None
    finally:
        pool.shutdown()
