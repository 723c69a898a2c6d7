"""One run of an answer on one case, in one precision: the tools that a driver has."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile
from types import FunctionType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from grader.contract import twists, weights
from grader.contract.draw import Draw
from grader.contract.model import Case, Exercise, Violation
from grader.contract.plain import describe, map_tensors, snapshot
from grader.contract.torch_calls import TorchCalls
from grader.language import _

# How often `run_once` calls again. In one call, a low rate of dropout may drop nothing.
_REPEATS = {"": 1, twists.TRAIN: 4}


class Trial:
    """Holds fresh copies of a case's data, and collects what the answer does with them."""

    def __init__(
        self,
        answer: Any,
        exercise: Exercise,
        case: Case,
        dtype: torch.dtype,
        torch_calls: TorchCalls,
        draw: Draw | None,
    ) -> None:
        self.answer, self.exercise, self.case = answer, exercise, case
        self.dtype, self.device = dtype, torch_calls.device
        self.torch_calls, self._draw = torch_calls, draw
        self.init = self.convert(case.init or {})
        self.args = self.convert(case.args)
        self.extra = self.convert(case.extra)
        # What is called: the answer, or after `build` its instance.
        self.target = answer
        self.recorded: dict[str, Any] = {}
        self.gradients: dict[str, Tensor | None] = {}
        self.samples: dict[str, Any] = {}
        # For twists: a module that `build` takes in place of a new one, and what happens once there is an instance.
        self.module: nn.Module | None = None
        self.meanwhile: Callable[[], None] = lambda: None
        self._leaves: dict[str, Tensor] = {}
        self._prepare_args()

    def convert(self, value: Any) -> Any:
        """Return a copy of plain data, with its tensors in this trial's precision and on its device."""

        def cast(tensor: Tensor) -> Any:
            copy = tensor.to(self.dtype if tensor.is_floating_point() else tensor.dtype, copy=True)
            return copy.numpy() if self.exercise.numpy else copy.to(self.device)

        return map_tensors(value, cast)

    @property
    def _differentiates(self) -> bool:
        return self.exercise.gradients and not self.case.twist

    def _prepare_args(self) -> None:
        for name, value in self.args.items():
            if name == "device":
                self.args[name] = self.device
            elif isinstance(value, Tensor):
                if name in self.case.strided:
                    value = value.transpose(-3, -2).contiguous().transpose(-3, -2)
                if self._differentiates and value.is_floating_point():
                    self._leaves[name] = value.requires_grad_()
                # Not the leaf itself: a change in place should go through, so that it can be named.
                self.args[name] = value.clone()

    def construct(self) -> Any:
        """Return a fresh instance of the answer, as its constructor leaves it."""
        if not inspect.isclass(self.answer):
            raise Violation(
                "not-a-class", _("`{name}` should be a class, as in the task.").format(name=self.exercise.name)
            )
        try:
            with self.torch_calls.constructing():
                instance = _invoke(self.answer, self.init)
        except TypeError:
            # The built-in's constructor has other arguments, so an heir of it never gets as far as a call.
            self.torch_calls.notice_heir(self.answer)
            raise
        if not isinstance(instance, nn.Module):
            self.meanwhile()
        return instance

    def build(self) -> nn.Module:
        """Return an instance in eval mode, cast, with the case's weights. It becomes the target of `call`."""
        module = self.construct() if self.module is None else self.module
        if not isinstance(module, nn.Module):
            raise Violation(
                "not-a-module", _("`{name}` should inherit from nn.Module.").format(name=self.exercise.name)
            )
        if not hasattr(module, "_modules"):
            raise AttributeError("cannot use a module before Module.__init__() call")
        if self._draw is not None:
            for name, parameter in module.named_parameters():
                self.case.weights.setdefault(name, self._draw.parameter(name, parameter.shape))
        if self.module is None:
            module.to(device=self.device, dtype=self.dtype)
        module.train(self.case.in_training)
        try:
            self._leaves |= self._load(module)
        except Violation:
            # A wrapper around the built-in has other parameters, but that is not the thing to tell its author.
            self.torch_calls.tracking = False
            with suppress(Exception):
                self.call(module)
            raise
        self.target = module
        self.meanwhile()
        return module

    def _load(self, module: nn.Module) -> dict[str, nn.Parameter]:
        if self.case.twist != twists.REHEARSAL:
            return weights.load(module, self.case.weights)
        # Any weights will do, as long as they are not those of another instance.
        for parameter in module.parameters():
            parameter.detach().add_(0.125)
        return {}

    def call(self, function: Callable[..., Any] | None = None, /, **args: Any) -> Any:
        """Call `function` (default: the target) with `args` (default: the case's), which it must not change."""
        function = self.target if function is None else function
        args = args or self.args
        before = {name: snapshot(value) for name, value in args.items() if isinstance(value, Tensor | np.ndarray)}
        with self.torch_calls.calling(function, args) as returned:
            result = _invoke(function, args)
            returned(result)
        for name, old in before.items():
            if not _identical(old, snapshot(args[name])):
                raise Violation(
                    "input-changed",
                    _(
                        "Your code changed its input `{name}`, which the caller still needs. Which line works in "
                        "place (`+=`, `x[...] =`, a method that ends in `_`, an optimizer's step), on it or on a "
                        "tensor that shares its memory?"
                    ).format(name=name),
                )
        return result

    def call_unwatched(self, function: Callable[..., Any]) -> Any:
        """Call `function` with the case's arguments, without the cost of watching. For repeats of a `call`."""
        return _invoke(function, self.args)

    def record(self, label: str, value: Any) -> None:
        """Keep `value`, to be compared with what the solution gave under the same label."""
        self.recorded[label] = snapshot(value)

    def sample(self, label: str, value: Any) -> None:
        """Keep a random tensor. Only its shape and dtype are compared; the exercise's properties judge it."""
        self.samples[label] = snapshot(value)

    def unpack(self, result: Any) -> dict[str, Any]:
        """Return what the answer returned, by the names in `Exercise.returns`."""
        labels = self.exercise.returns
        if len(labels) == 1 or result is None:
            return {labels[0]: result}
        if not isinstance(result, tuple | list) or len(result) != len(labels):
            raise Violation(
                "result-count",
                _("The task asks for {count} results, `{names}`, and your code returned {what}.").format(
                    count=len(labels), names=", ".join(labels), what=describe(result)
                ),
            )
        return dict(zip(labels, result, strict=True))

    def differentiate(self, output: Any) -> None:
        """Record the gradient of a fixed mixture of `output`'s elements, for each float input and parameter."""
        if not (self._differentiates and self._leaves and isinstance(output, Tensor)):
            return
        found: Any = [None] * len(self._leaves)
        if output.requires_grad:
            # A plain sum would hide mistakes: that of a softmax or of a normalised row is constant.
            steps = torch.arange(output.numel(), dtype=torch.float64)
            direction = torch.cos(0.37 * steps**2 + steps).reshape(output.shape).to(output.dtype)
            loss = (output * direction.to(output.device)).sum()
            found = torch.autograd.grad(loss, list(self._leaves.values()), allow_unused=True)
        self.gradients = dict(zip(self._leaves, map(snapshot, found), strict=True))


def run_once(trial: Trial) -> None:
    """The usual driver: build if a class, call, record results and gradients, and see that a repeat agrees."""
    if trial.case.init is not None:
        trial.build()
    results = trial.unpack(trial.call())
    for label, value in results.items():
        trial.record(label, value)
    first = trial.exercise.returns[0]
    trial.differentiate(results[first])
    if trial.dtype != torch.float32:
        return
    trial.torch_calls.tracking = False
    again = (snapshot(trial.unpack(trial.call())[first]) for _repeat in range(_REPEATS.get(trial.case.twist, 0)))
    if not all(_identical(trial.recorded[first], result, slack=1e-4) for result in again):
        if trial.case.init is None:
            finding = _("Two calls with the same input gave different results.")
        else:
            finding = _("Two calls in eval mode with the same input gave different results.")
        raise Violation(
            "calls-differ",
            _("{finding} Is something random, or kept from one call to the next?").format(finding=finding),
        )


def _identical(a: Any, b: Any, slack: float = 0.0) -> bool:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        a, b = torch.from_numpy(a), torch.from_numpy(b)
    if not (isinstance(a, Tensor) and isinstance(b, Tensor)):
        return True
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    return torch.equal(a, b) or torch.allclose(a, b, rtol=slack, atol=slack, equal_nan=True)


def _invoke(function: Callable[..., Any], args: dict[str, Any]) -> Any:
    """Pass required arguments by position, so that their names are free, and optional ones by name."""
    try:
        count = _by_position(function.forward if isinstance(function, nn.Module) else function)
    except ValueError:  # a built-in
        count = None
    return function(*list(args.values())[:count], **({} if count is None else dict(list(args.items())[count:])))


def _by_position(function: Callable[..., Any]) -> int | None:
    """Return how many arguments go by position, or None for all."""
    plain = function.__init__ if type(function) is type else getattr(function, "__func__", function)  # type: ignore[misc]
    if type(plain) is FunctionType and not vars(plain):
        # Reading a signature takes as long as a small layer's whole call.
        code = plain.__code__
        if not code.co_flags & inspect.CO_VARARGS:
            return max(0, code.co_argcount - len(plain.__defaults__ or ()) - (plain is not function))
    parameters = inspect.signature(function).parameters.values()
    kinds = {parameter.kind.name for parameter in parameters}
    if "VAR_POSITIONAL" in kinds and "VAR_KEYWORD" not in kinds:
        return None
    required = takewhile(
        lambda p: p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD), parameters
    )
    return len(list(required))
