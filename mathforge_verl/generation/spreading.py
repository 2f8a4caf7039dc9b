"""Shares jobs among workers that each do one at a time."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


def spread(
    workers: Sequence[Callable[[Job], Result]], jobs: Iterable[Job], stop: threading.Event
) -> Iterator[tuple[Job, Result]]:
    """Results as they finish. After `stop` or an error no job starts, but those under way are still yielded.

    A worker gets its next job only once its result was taken, so a kill loses at most one job a worker. The threads
    are daemons: an executor's would hold up Ctrl-C until the slowest request returned.
    """
    finished: queue.SimpleQueue[tuple[Callable[[Job], Result], Job, Any, Exception | None]] = queue.SimpleQueue()

    def work(worker: Callable[[Job], Result], job: Job) -> None:
        try:
            finished.put((worker, job, worker(job), None))
        except Exception as error:
            finished.put((worker, job, None, error))

    waiting, idle, first_error = iter(jobs), list(workers), None
    while True:
        while idle and not first_error and not stop.is_set() and (job := next(waiting, None)) is not None:
            threading.Thread(target=work, args=(idle.pop(), job), daemon=True).start()
        if len(idle) == len(workers):
            break
        worker, job, result, error = finished.get()
        idle.append(worker)
        if error:
            first_error = first_error or error
        else:
            yield job, result
    if first_error:
        raise first_error
