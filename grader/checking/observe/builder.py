"""Running a program, to get the function or class that it defines."""

import __future__

import hashlib
import linecache
import math
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from itertools import groupby
from types import CodeType, ModuleType
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grader.checking.extract.effects import ANY
from grader.checking.extract.program import Program, Step
from grader.checking.observe.kernel_names import display, kernel_names
from grader.contract.student_lines import STAND_IN_PREFIX

# Errors that the student's own machine may not have had. They do not end a cell.
_OF_THE_MACHINE = (ImportError, OSError, EOFError)
_OF_THE_MACHINE_BY_TEXT = re.compile(r"CUDA|NVIDIA|\bmps\b|\bMPS\b|'(await|async \w+)' outside")
_ABSENT = object()


class StepTookAllMemory(BaseException):
    """What the step has made is still held, so the answer cannot be tried in this process."""


class Builder:
    """Runs programs, each in a namespace of its own, and each once."""

    def __init__(self, device: torch.device, writes_files: bool = False) -> None:
        """`writes_files` lets `%%writefile` work, which is for a scratch folder."""
        self._scope = {"math": math, "np": np, "torch": torch, "nn": nn, "F": F, "Tensor": Tensor, "device": device}
        self._device, self._writes_files = device, writes_files
        self._kernels_module = sys.modules["__main__"]
        self._modules: dict[Program, ModuleType] = {}
        self._borrowed = ExitStack()
        # A step that failed may never be missed. Its error is kept under each name that it left unbound.
        self.errors: list[BaseException] = []
        self._lost: dict[str, BaseException] = {}

    def build(self, program: Program, on_step: Callable[[int], None] = lambda _: None) -> Any:
        if program not in self._modules:
            parts = {part.name: self.build(part) for part in program.parts}
            self._modules[program] = self._borrow(parts) if program.live else self._run(program, parts, on_step)
        if (found := vars(self._modules[program]).get(program.name, _ABSENT)) is _ABSENT:
            raise self.cause_of(NameError(f"name {program.name!r} is not defined", name=program.name))
        return found

    def rebuild(self, program: Program) -> Any:
        """Return the answer without any state that calls have left in its namespace."""
        self._modules[program] = self._run(program, {part.name: self.build(part) for part in program.parts})
        return self.build(program)

    def cause_of(self, error: BaseException, answer: str = "") -> BaseException:
        """Return the earlier error that explains this one, if a name is missing, or `answer` is still blank."""
        if isinstance(error, NameError):
            return self._lost.get(error.name or "") or self._lost.get(ANY) or error
        return self._lost.get(answer, error) if isinstance(error, NotImplementedError) else error

    @contextmanager
    def running(self, program: Program) -> Iterator[None]:
        """Let the program's namespace be `__main__`, as a notebook's is, for the time that its answer is used."""
        with _as_main(self._modules[program]):
            yield

    def close(self) -> None:
        """Put back what was changed in the kernel's namespace."""
        self._borrowed.close()

    def _borrow(self, parts: dict[str, Any]) -> ModuleType:
        namespace = vars(self._kernels_module)
        absent = {name: value for name, value in (self._scope | {"display": display}).items() if name not in namespace}
        for name, value in (absent | parts | self._device_in(namespace)).items():
            if name in namespace:
                self._borrowed.callback(namespace.__setitem__, name, namespace[name])
            else:
                self._borrowed.callback(namespace.pop, name, None)
            namespace[name] = value
        return self._kernels_module

    def _device_in(self, namespace: dict[str, Any]) -> dict[str, Any]:
        return {"device": self._device} if isinstance(namespace.get("device"), torch.device | str) else {}

    def _run(
        self, program: Program, parts: dict[str, Any], on_step: Callable[[int], None] = lambda _: None
    ) -> ModuleType:
        module = ModuleType("__main__")
        namespace = vars(module)
        namespace |= kernel_names(namespace, self._writes_files) | self._scope | parts
        with _as_main(module):
            for _cell, numbered in groupby(enumerate(program.steps), key=lambda item: item[1].cell):
                steps = dict(numbered)
                filename, ended_by = _register(program, list(steps.values())), None
                for number, step in steps.items():
                    on_step(number)
                    error = ended_by or self._try(step, filename, namespace)
                    if error and not (ended_by or self._is_excused(error)):
                        ended_by = error
                    self._note(step, error)
                    namespace |= parts | self._device_in(namespace)
        return module

    def _try(self, step: Step, filename: str, namespace: dict[str, Any]) -> BaseException | None:
        if step.left_out:
            return TimeoutError(f"`{step.text.splitlines()[0]:.80}` did not finish, and was left out")
        postponed = namespace.get("annotations") is __future__.annotations
        try:
            exec(_compiled(step, filename, postponed), namespace)
        except MemoryError:
            raise StepTookAllMemory from None
        except (Exception, SystemExit) as error:
            if "can't allocate memory" in str(error):
                raise StepTookAllMemory from None
            self.errors.append(error)
            return self.cause_of(error)
        return None

    def _is_excused(self, error: BaseException) -> bool:
        return isinstance(error, _OF_THE_MACHINE) or bool(_OF_THE_MACHINE_BY_TEXT.search(str(error)))

    def _note(self, step: Step, error: BaseException | None) -> None:
        for name in step.binds:
            if error:
                self._lost[name] = error
            elif name != ANY:
                self._lost.pop(name, None)


@contextmanager
def _as_main(module: ModuleType) -> Iterator[None]:
    before, sys.modules["__main__"] = sys.modules["__main__"], module
    try:
        yield
    finally:
        sys.modules["__main__"] = before


def _register(program: Program, steps: list[Step]) -> str:
    """Give a cell's steps a file name, under which tracebacks and `inspect` find their lines."""
    rows: dict[int, list[str]] = {}
    for step in steps:
        for number, text in enumerate(step.text.split("\n"), step.line):
            rows.setdefault(number, []).append(text)
    lines = ["; ".join(rows.get(number, ())) + "\n" for number in range(1, max(rows) + 1)]
    source, prefix = "".join(lines), STAND_IN_PREFIX if program.stand_in else "<answer"
    filename = f"{prefix} {program.name} {hashlib.sha256(source.encode()).hexdigest()[:8]}>"
    linecache.cache[filename] = (len(source), None, lines, filename)
    return filename


@lru_cache(maxsize=256)
def _compiled(step: Step, filename: str, postponed: bool) -> CodeType:
    flags = __future__.annotations.compiler_flag * postponed
    return _moved_down(compile(step.text, filename, "exec", flags, dont_inherit=True), step.line - 1)


def _moved_down(code: CodeType, lines: int) -> CodeType:
    inner = tuple(_moved_down(item, lines) if isinstance(item, CodeType) else item for item in code.co_consts)
    return code.replace(co_firstlineno=code.co_firstlineno + lines, co_consts=inner)
