"""Observing through a worker: an answer and its cases go there as bytes, and plain data comes back."""

import os
from collections.abc import Sequence

from grader.checking.extract.program import Program
from grader.checking.observe.observation import CaseRun, Observation
from grader.checking.observe.packing import pack, unpack
from grader.checking.observe.stages import allowances
from grader.contract import Case, Exercise
from grader.isolation.job_files import CASES, CHECKS, REQUEST
from grader.isolation.worker import Worker
from grader.language import current_language


class IsolatedObserver:
    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self._packed: dict[tuple[int, ...], tuple[Sequence[Case], bytes]] = {}

    def __call__(self, program: Program, exercise: Exercise, cases: Sequence[Case], probing: bool) -> Observation:
        request = {
            "program": program.to_plain(),
            "probing": probing,
            "language": current_language(),
            "device": self.worker.setup.device,
            "limits": vars(self.worker.setup.limits),
        }
        files = {REQUEST: pack(request), CASES: self._pack_cases(cases), CHECKS: os.fsencode(exercise.defined_in)}
        allowed = allowances(program, self.worker.setup.limits.seconds)
        return self.worker.do_job(files, allowed, lambda reply: _read_reply(reply, len(cases)))

    def _pack_cases(self, cases: Sequence[Case]) -> bytes:
        key = tuple(map(id, cases))
        if key not in self._packed:
            # The cases are kept too, so that no other object can take their ids.
            self._packed[key] = cases, pack([vars(case) for case in cases])
        return self._packed[key][1]


def _read_reply(reply: bytes, cases: int) -> Observation | None:
    try:
        runs = [[CaseRun.from_plain(run) for run in tried] for tried in unpack(reply)]
    except (ValueError, TypeError):
        return None
    return Observation(runs) if len(runs) == cases and all(runs) else None
