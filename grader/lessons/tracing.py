"""Looking inside a stack of layers as it runs."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn

_Call = tuple[list[Any], Any]


@contextmanager
def calls_to(modules: Iterable[nn.Module]) -> Iterator[list[_Call]]:
    """Collect the arguments and the result of each call. A hook would miss a direct call of `forward`."""
    calls: list[_Call] = []

    def recording(forward: Callable[..., Any]) -> Callable[..., Any]:
        def record(*args: Any, **kwargs: Any) -> Any:
            calls.append(([*args, *kwargs.values()], forward(*args, **kwargs)))
            return calls[-1][1]

        return record

    with ExitStack() as stack, torch.no_grad():
        for module in modules:
            stack.enter_context(mock.patch.object(module, "forward", recording(module.forward)))
        yield calls


def first_input(call: _Call) -> Tensor:
    """Return the vectors that went into a layer, however its caller spelled the arguments."""
    return next(value for value in call[0] if isinstance(value, Tensor) and value.is_floating_point())


def states_through(layers: Iterable[nn.Module], run: Callable[[], Tensor]) -> Tensor:
    """Return what enters the first layer in `run()`, and what leaves each one: (1 + layers, B, T, D)."""
    with calls_to(layers) as calls:
        output = run()
    return torch.stack([first_input(calls[0]), *(result for _, result in calls)]) if calls else output[None]


def weights_of(attentions: Iterable[nn.Module], run: Callable[[], object]) -> list[Tensor]:
    """Return the weights (B, H, T, S) that each call of these attentions gives in `run()`."""
    with calls_to(attentions) as calls:
        run()
    return [result[1] for _, result in calls]


def hidden_states(encoder: Any, ids: Tensor, mask: Tensor | None = None) -> Tensor:
    """Return what enters the first of `encoder.layers`, and what leaves each one: (1 + layers, B, T, D)."""
    return states_through(encoder.layers, lambda: encoder(ids, mask))


def attention_weights(encoder: Any, ids: Tensor, layer: int = 0) -> Tensor:
    """Return the weights (B, H, T, T) in one of `encoder.layers`, without a mask."""
    block, x = encoder.layers[layer], hidden_states(encoder, ids)[layer]
    return weights_of([block.attn], lambda: block(x))[0]
