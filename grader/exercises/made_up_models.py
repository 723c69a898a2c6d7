"""What the checks share that hand an answer a made-up model in place of a trained one."""

from typing import Any

from torch import Tensor, nn

from grader.contract import Trial, Violation, describe, dtype_name
from grader.language import _


def call_with_model(trial: Trial, model: nn.Module, usage: str, **args: Any) -> Any:
    """Call the answer with `model`, then the case's arguments, of which `args` replace some."""
    try:
        return trial.call(model=model, **trial.args | args)
    except AttributeError as error:
        if error.obj is not model:
            raise
        message = _(
            "Your code asks the model for `{name}`. The check's model can only be called, as `{usage}`. "
            "Do that call and your function's arguments give you what you need?"
        )
        raise Violation("model-has-no-parts", message.format(name=error.name, usage=usage)) from error


def require_ids(name: str, ids: object) -> None:
    """Raise unless the model's argument `name` is a batch of ids."""
    if isinstance(ids, Tensor) and ids.dim() == 2 and not ids.is_floating_point():
        return
    what = describe(ids)
    if isinstance(ids, Tensor):
        what = _("{what} and dtype {dtype}").format(what=what, dtype=dtype_name(ids))
    message = _(
        "The model's `{name}` should be integer ids of shape (rows, length), and it got {what}. Does an index "
        "remove an axis that a slice would keep, or has something other than ids got in?"
    )
    raise Violation("model-needs-a-batch-of-ids", message.format(name=name, what=what))


def endless_loop() -> Violation:
    return Violation("no-length-limit", _("Your loop runs on far beyond `max_new_tokens`. What should end it?"))
