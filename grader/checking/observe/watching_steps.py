"""What goes into each layer of a module and what comes out, to find the first that goes wrong."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from torch import Tensor, nn

from grader.checking.observe.sketches import outline
from grader.contract.plain import leaves

# For each layer in the order in which they finish: the outlines of its first input and output, and how often it ran.
Steps = dict[str, list[Any]]


@contextmanager
def watching_steps(module: nn.Module, steps: Steps) -> Iterator[None]:
    """Fill `steps` during the first call of `module`. The module itself is the step with no name."""

    def note(name: str, _layer: nn.Module, args: Any, kwargs: Any, result: Any) -> None:
        given, made = ([it for it in leaves(side) if isinstance(it, Tensor)] for side in ([args, kwargs], result))
        if given and made and "" not in steps:
            steps.setdefault(name, [outline(given[0]), outline(made[0]), 0])[2] += 1

    with ExitStack() as hooks:
        for name, layer in module.named_modules():
            # Only layers with weights have names that the task fixes.
            if not name or (next(layer.parameters(), None) is not None and not hasattr(layer, "_c")):
                hooks.enter_context(layer.register_forward_hook(partial(note, name), with_kwargs=True))
        yield
