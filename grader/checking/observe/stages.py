"""An observation's stages, and the time that each may take: the parts, each step, then each kind of case."""

from grader.checking.extract.program import Program

# In multiples of the limit for the cases. All that comes before the cases has the last one, together.
_STEP, _OPTIONAL_STEP, SET_UP = 3, 0.5, 12
# The same for the public cases, their twists, which make more calls, and the hidden cases.
FOR_CASES = (1, 3, 1)


def allowances(answer: object, seconds: float) -> list[float]:
    steps = answer.steps if isinstance(answer, Program) else ()
    return [
        seconds * share for share in (SET_UP, *(_OPTIONAL_STEP if s.optional else _STEP for s in steps), *FOR_CASES)
    ]


def step_in(stage: int, stages: int) -> int | None:
    """Return the number of the step that runs in a stage, if one does."""
    return stage - 1 if 0 < stage < stages - len(FOR_CASES) else None
