"""Where dropout acts in a module, judged from its outputs alone: no hooks, and no random stream.

A site is the path of a sublayer ("attn", "layers.1.ffn"), or of an `embed`, which stands for the sum of embedding
and positions. One site is tested at a time, with the others silenced by zero weights. Dropout with a given mask
then equals eval mode with the site's output features scaled, and at a width of 4 there are only 16 masks. So each
token's output in train mode must be one of 16 candidates, and that one shows which features were dropped.

An exercise yields `site_case(...)` among its cases, has its driver hand such cases to `sample_site`, and lists
`dropout_acts_at_site` in its properties.

A head that is tied to `embed` would be scaled with it. Such a case sets `extra["input_rows"]`, and takes its ids from
that many first rows of the table. Only those rows are scaled, and only the logits of the others are read.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn

from grader.contract import Case, Draw, Trial, Violation, find
from grader.language import _

from .chance import check_masks

WIDTH = 4
_MASKS = torch.tensor(list(product((0.0, 1.0), repeat=WIDTH)))
_ROWS = 256
# Outputs further apart than this differ by more than rounding.
_NOTICEABLE = 1e-3


def site_case(
    draw: Draw, init: dict[str, Any], args: dict[str, Tensor], site: str, sites: Sequence[str], part: str = ""
) -> Case:
    """Return the case for `site`, one of all the module's `sites`. It adds `dropout` to `init`.

    `init` has a d_model of WIDTH. `args` are the required arguments, with one batch row and two or three positions.
    With `part`, they go to that submodule: an encoder's masks cannot be read from a decoder's output.
    """
    extra = {"site": site, "silenced": [other for other in sites if other != site], "part": part}
    return Case(f"dropout at {site}", args, init | {"dropout": draw.number(0.25, 0.4)}, extra=extra)


def is_site_case(case: Case) -> bool:
    return "site" in case.extra


def _is_embedding(site: str) -> bool:
    return site.rpartition(".")[2] == "embed"


def _sources(module: nn.Module, site: str, input_rows: int | None = None) -> tuple[Tensor, Tensor]:
    """Return the two tensors whose last axis makes the site's features: one is applied to the input, one added."""
    if _is_embedding(site):
        positions = site.removesuffix("embed") + "positions"
        table = "weight" if list(find(module, positions).parameters()) else "table"
        return find(module, f"{site}.weight")[:input_rows], find(module, f"{positions}.{table}")
    layer = find(module, f"{site}.fc2" if site.endswith("ffn") else f"{site}.out_proj")
    return layer.weight.T, layer.bias


def _separate_tables(module: nn.Module, sites: Sequence[str]) -> None:
    """An encoder and a decoder may share their positions, but each table must be scaled alone."""
    tables = set()
    for site in filter(_is_embedding, sites):
        owner = module.get_submodule(site.rpartition(".")[0])
        table = _sources(module, site)[1].data_ptr()
        if table in tables:
            owner.positions = deepcopy(owner.positions)
        tables.add(table)


@contextmanager
def _scaled(tensors: Sequence[Tensor], factor: Tensor | float) -> Iterator[None]:
    saved = [tensor.clone() for tensor in tensors]
    try:
        for tensor in tensors:
            tensor.mul_(factor)
        yield
    finally:
        for tensor, old in zip(tensors, saved, strict=True):
            tensor.copy_(old)


def sample_site(trial: Trial) -> None:
    """The driver of a `site_case`."""
    module, extra = trial.build(), trial.extra
    _separate_tables(module, [extra["site"], *extra["silenced"]])
    target = find(module, extra["part"]) if extra["part"] else module
    input_rows = extra.get("input_rows")
    read = (..., slice(input_rows, None))
    many = {name: value.detach().repeat_interleave(_ROWS, dim=0) for name, value in trial.args.items()}
    with torch.no_grad(), ExitStack() as stack:
        stack.callback(module.eval)
        for other in extra["silenced"]:
            stack.enter_context(_scaled(_sources(module, other, input_rows), 0))
        sources = _sources(module, extra["site"], input_rows)

        output = trial.call(target, **many)
        if not isinstance(output, Tensor) or output.dim() != 3 or len(output) != _ROWS:
            trial.record("output", output)
            return
        if _varies(output):
            raise Violation(
                "dropout-in-eval",
                _(
                    "In eval mode, copies of one input give different outputs, so something is still random. Does "
                    "each dropout know which mode the module is in now?"
                ),
            )
        trial.record("output", output[:1][read])

        # Only the weights change from here on, so these calls are not watched, which is several times faster.
        candidates = []
        for mask in trial.convert(_MASKS):
            with _scaled(sources, mask / (1 - trial.init["dropout"])):
                candidates.append(target(*trial.args.values())[read])
        trial.record("outputs with some features switched off", torch.cat(candidates))

        module.train()
        trial.sample("output in train mode", trial.call(target, **many)[read])
        trial.sample("second output in train mode", target(*many.values())[read])
        few = [value[:32] for value in many.values()]
        for label, zeroed in (("constant", sources[:1]), ("silent", sources)):
            with _scaled(zeroed, 0):
                trial.sample(f"output with a {label} site", target(*few)[read])


def _varies(rows: Tensor) -> bool:
    return bool(((rows - rows[0]).abs() > _NOTICEABLE).any())


def dropout_acts_at_site(case: Case, samples: dict[str, Tensor], recorded: dict[str, Any]) -> None:
    """The property of a `site_case`: dropout acts at the site, at its rate, and on nothing else."""
    if not is_site_case(case) or case.init is None:
        return
    site, p = case.extra["site"], case.init["dropout"]
    place = (
        _("the sum of `{site}` and its positions").format(site=site)
        if _is_embedding(site)
        else _("the output of `{site}`").format(site=site)
    )
    candidates = recorded["outputs with some features switched off"].transpose(0, 1)  # (T, 16, features)
    outputs = torch.stack([samples["output in train mode"], samples["second output in train mode"]])
    if (torch.cdist(candidates, candidates, p=math.inf) + torch.eye(len(_MASKS))).min() < _NOTICEABLE:
        # The solution fails here too, so a case like this is drawn again, and no student meets it.
        raise Violation("", "Two masks give the same output in this case.")

    if _varies(samples["output with a silent site"]):
        raise Violation(
            "dropout-on-skip-path",
            _(
                "With every sublayer's output set to zero, your output in train mode is still random, so "
                "dropout hits the skip path. Does it act after a residual sum or a norm, or on the input?"
            ),
        )
    if (outputs - recorded["output"]).abs().max() < _NOTICEABLE:
        raise Violation(
            "dropout-missing",
            _(
                "In train mode with dropout={p}, nothing is dropped from {place}. Is dropout applied there, "
                "with the constructor's rate and the module's current mode?"
            ).format(p=p, place=place),
        )
    errors = (outputs[..., None, :] - candidates).abs() / (1 + candidates.abs())
    error, nearest = errors.amax(-1).min(-1)  # (calls, rows, T)
    if not error.max() <= 5 * case.tolerance:
        raise _misplaced(samples, site, place, p)
    check_masks(_MASKS[nearest] == 0, p, {_("call"): 0, _("row of the batch"): 1, _("position"): 2, _("feature"): 3})


def _misplaced(samples: dict[str, Tensor], site: str, place: str, p: float) -> Violation:
    token = samples["output in train mode"][:, -1]
    if _varies(token) and not _varies(samples["output with a constant site"]):
        if _is_embedding(site):
            sentence = _("Your dropout acts before the positions are added. It belongs on {place}.").format(place=place)
        else:
            sentence = _("Your dropout acts before or inside `{site}`. It belongs on {place}.").format(
                site=site, place=place
            )
        return Violation("dropout-too-early", sentence)
    repeats = (torch.cdist(token, token, p=math.inf) < _NOTICEABLE).tril(-1).any(-1)
    if (~repeats).sum() > len(_MASKS):
        return Violation(
            "dropout-in-extra-place",
            _(
                "Your outputs in train mode vary in more ways than dropout on {place} can explain. Is there "
                "another dropout on the way to it, or after it?"
            ).format(place=place),
        )
    return Violation(
        "dropout-wrong-scale",
        _(
            "In train mode with dropout={p}, your output is not what you get when each feature of {place} "
            "is either dropped or scaled by 1 / (1 - {p}). Is dropout applied there exactly once, with "
            "the constructor's rate?"
        ).format(p=p, place=place),
    )
