"""Grading many files at once, on a worker per core."""

import gc
import os
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from itertools import islice
from queue import SimpleQueue

from grader.course.grading.task import Copies, Task
from grader.course.store.folder import Course
from grader.course.store.records import Record
from grader.errors import GraderError
from grader.isolation.starters import WorkerFault
from grader.isolation.worker import Setup, Worker

UNPROTECTED = (
    "No sandbox: {why}. Answers run with your rights: they could read or change the solutions, the gradebook, "
    "other hand-ins and your files, use the network, and leave processes running."
)
_Done = tuple[Task, Record, Copies | None]


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Pool(ExitStack):
    """Workers that start when they are first needed, and stop when the pool is left."""

    def __init__(self, setup: Setup, jobs: int) -> None:
        super().__init__()
        self._setup, self._jobs = setup, jobs
        self._workers: list[Worker] = []

    def start(self, files: int) -> None:
        """Let workers load torch for this many files, while this process goes on."""
        while len(self._workers) < min(self._jobs, files):
            self._workers.append(self.enter_context(Worker(self._setup)))

    def grade_all(
        self, course: Course, tasks: Sequence[Task], warn: Callable[[str], None]
    ) -> Generator[_Done, None, None]:
        """Yield each result as it is ready. The caller alone writes to the course."""
        if not tasks:
            return
        self.start(len(tasks))
        # Only now, so that torch loads here and in the workers at the same time, and not at all for nothing.
        import torch

        from grader.course.grading.one_notebook import NotebookGrader
        from grader.isolation.observer import IsolatedObserver

        torch.set_num_threads(1)
        # Each collection would otherwise go through all that torch has loaded.
        gc.freeze()
        grader, idle, workers = NotebookGrader(course), SimpleQueue[IsolatedObserver](), self._workers

        def grade_one(task: Task) -> _Done:
            observer = idle.get()
            try:
                return task, *grader.grade(observer, task)
            finally:
                idle.put(observer)

        # Made before there are threads, since it changes torch's global settings.
        for lesson in {task.lesson for task in tasks}:
            for name in course.assignments[lesson].exercises:
                grader.hidden(name)
        try:
            if why := workers[0].unprotected():
                warn(UNPROTECTED.format(why=why))
        except WorkerFault as fault:
            raise GraderError(f"Nothing was graded: {fault}") from fault
        with ExitStack() as stack:
            threads = ThreadPoolExecutor(len(workers))
            stack.callback(threads.shutdown, cancel_futures=True)
            for worker in workers:
                idle.put(IsolatedObserver(worker))
                stack.callback(worker.cancel)
            # Only a few are in hand at once, so that memory does not grow with the class.
            running: set[Future[_Done]] = set()
            waiting = iter(tasks)
            while running := running | {
                threads.submit(grade_one, task) for task in islice(waiting, 2 * len(workers) - len(running))
            }:
                done, running = wait(running, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in done)
