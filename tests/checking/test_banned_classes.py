"""A banned class that is no module has no `forward` to watch, so it counts as used once it is made."""

import pytest
import torch

from grader.checking.observe.one_case import run_case
from grader.contract import Case, Exercise

BANNED = "torch.optim.SGD"


class Heir(torch.optim.SGD):
    pass


class Wrapper:
    def __init__(self, params):
        self.inner = torch.optim.SGD(params)

    def step(self):
        self.inner.step()


class LateWrapper:
    def __init__(self, params):
        self.params = params

    def step(self, make=torch.optim.SGD):
        make(self.params).step()


class Own(torch.optim.Optimizer):
    def __init__(self, params):
        super().__init__(params, {"lr": 0.5})

    def step(self):
        pass


def driver(trial):
    # What a driver makes for itself is not the answer's doing.
    torch.optim.SGD([torch.ones(1, requires_grad=True)])
    trial.init["params"] = [torch.ones(1, requires_grad=True)]
    trial.call(trial.construct().step)


@pytest.mark.parametrize(("answer", "used"), [(Heir, True), (Wrapper, True), (LateWrapper, True), (Own, False)])
def test_it_is_noticed_in_a_constructor_and_in_a_call_and_is_left_as_it_was(answer, used):
    exercise, constructor = Exercise("mine", dict, driver=driver, banned=(BANNED,)), torch.optim.SGD.__init__
    run = run_case(answer, exercise, Case("any", init={}), torch.float32, torch.device("cpu"))
    assert (run.shortcut, run.error_types) == ("optim.SGD" if used else "", [])
    assert torch.optim.SGD.__init__ is constructor
