"""Watching an answer's torch calls: for built-ins that do the exercise, and for faults that only a GPU shows."""

import functools
import inspect
import pkgutil
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from grader.contract.placement import Placement


@functools.cache
def _operator(name: str) -> str:
    """Return "softmax" for each of its names: "_softmax.default", "special_softmax", ..."""
    return name.split(".")[0].strip("_").removeprefix("special_").removeprefix("native_")


_resolved = functools.cache(pkgutil.resolve_name)


def _is_plain_class(value: Any) -> bool:
    return inspect.isclass(value) and not issubclass(value, torch.nn.Module)


class TorchCalls(TorchFunctionMode):
    """Sees each torch operator as it runs, so neither an alias nor a helper hides one."""

    def __init__(self, banned: tuple[str, ...], device: torch.device, tracking: bool) -> None:
        super().__init__()
        self.device = device
        self.shortcut = ""
        self.placement = Placement()
        self._operators = {name for name in banned if "." not in name}
        self._paths = [name for name in banned if "." in name]
        # Following devices doubles the cost of a call, and a repeated call would show nothing new.
        self.tracking = tracking

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if (operator := _operator(name)) in self._operators:
            self.shortcut = self.shortcut or operator
        result = func(*args, **(kwargs or {}))
        return self.placement.follow(name, args, kwargs or {}, result) if self.tracking else result

    @contextmanager
    def calling(self, function: Any, args: dict[str, Any]) -> Iterator[Callable[[Any], None]]:
        """Watch one call. Yields the function to show its result to."""
        with ExitStack() as stack:
            for path in self._paths:
                self._report_use(path, function, stack)
            if self._operators:
                self._read_scripts(stack)
            if self.tracking:
                self.placement.start(function, args)
            if self.tracking or self._operators:
                stack.enter_context(self)
            yield self.placement.finish if self.tracking else lambda _: None

    @contextmanager
    def constructing(self) -> Iterator[None]:
        """Watch a constructor. A banned class that has no `forward`, such as an optimizer, counts once it is made."""
        with ExitStack() as stack:
            for path in self._paths:
                if _is_plain_class(_resolved(path)):
                    self._report_use(path, None, stack)
            yield

    def notice_heir(self, answer: type) -> None:
        for path in self._paths:
            if pkgutil.resolve_name(path) in answer.__mro__:
                self.shortcut = path.removeprefix("torch.")

    def _read_scripts(self, stack: ExitStack) -> None:
        """TorchScript runs its operators out of sight, but lists them in its graph."""
        for kind in (torch._C.ScriptFunction, torch._C.ScriptMethod):

            def reading(script: Any, *args: Any, _call: Any = kind.__call__, **kwargs: Any) -> Any:
                used = map(_operator, re.findall(r"aten::(\w+)", str(script.inlined_graph)))
                self.shortcut = self.shortcut or next((name for name in used if name in self._operators), "")
                return _call(script, *args, **kwargs)

            stack.callback(setattr, kind, "__call__", vars(kind)["__call__"])
            setattr(kind, "__call__", reading)  # noqa: B010

    def _report_use(self, path: str, function: Any, stack: ExitStack) -> None:
        owner_path, attribute = path.rsplit(".", 1)
        owner = _resolved(owner_path)
        name = attribute.lstrip("_")
        if _is_plain_class(getattr(owner, attribute)):
            owner, attribute, name = getattr(owner, attribute), "__init__", path.removeprefix("torch.")
        elif inspect.isclass(getattr(owner, attribute)):
            owner, attribute, name = getattr(owner, attribute), "forward", f"nn.{name}"
        original = getattr(owner, attribute)

        @functools.wraps(original)
        def reporting(*args: Any, **kwargs: Any) -> Any:
            self.shortcut = self.shortcut or name
            return original(*args, **kwargs)

        if attribute in vars(owner):
            stack.callback(setattr, owner, attribute, vars(owner)[attribute])
        else:
            stack.callback(delattr, owner, attribute)
        setattr(owner, attribute, reporting)
        # After `from module import name`, the answer holds the function itself.
        scope = getattr(getattr(function, "forward", function), "__globals__", {})
        for alias in [alias for alias, value in scope.items() if value is original]:
            scope[alias] = reporting
            stack.callback(scope.__setitem__, alias, original)
