"""Whether random results could have come about by chance."""

import math
from collections.abc import Mapping
from itertools import combinations

from torch import Tensor

from grader.contract import Violation
from grader.language import _

_SIGMAS = 6
# Along an axis of up to this length, every pair of slices is compared.
_FEW = 4


def check_masks(dropped: Tensor, p: float, axes: Mapping[str, int]) -> None:
    """Raise unless the booleans look like independent draws that are True with probability `p`."""
    if dropped.any() and not dropped.all():
        for name, axis in axes.items():
            if (dropped == dropped.narrow(axis, 0, 1)).all():
                raise Violation(
                    "dropout-mask-shared",
                    _(
                        "Every {name} gets the same dropout mask. Does each element get a random number of its own, "
                        "drawn anew in each call?"
                    ).format(name=name),
                )
    if not plausible(dropped, p):
        share = float(dropped.double().mean())
        if plausible(dropped, 1 - p):
            raise Violation(
                "dropout-keeps-p",
                _(
                    "With a rate of {p}, {share:.0%} of the elements are dropped, which is about 1 - {p}. Is the "
                    "rate the chance to be kept, or to be dropped?"
                ).format(p=p, share=share),
            )
        raise Violation(
            "dropout-wrong-rate",
            _(
                "With a rate of {p}, {share:.0%} of the elements are dropped, too far off to be chance. How "
                "are your random numbers distributed, and what do you compare them with?"
            ).format(p=p, share=share),
        )
    for name, axis in axes.items():
        along = dropped.movedim(axis, 0)
        if len(along) > _FEW:
            pairs = [(along[:-1:2], along[1::2]), (along[: len(along) // 2], along[-(len(along) // 2) :])]
        else:
            pairs = list(combinations(along, 2))
        if not all(plausible(first != second, 2 * p * (1 - p)) for first, second in pairs):
            raise Violation(
                "dropout-not-independent",
                _(
                    "What is dropped in one {name} tells something about what is dropped in another. Does each "
                    "element get a random number of its own?"
                ).format(name=name),
            )


def plausible(events: Tensor, chance: float) -> bool:
    """Say whether independent events could have this frequency. Right ones fail about once in 10^8 times."""
    spread = math.sqrt(chance * (1 - chance) / events.numel())
    return abs(float(events.double().mean()) - chance) <= _SIGMAS * spread
