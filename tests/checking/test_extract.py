import ast
from contextlib import suppress

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from grader.checking.extract.magics import as_python
from grader.checking.extract.program import Program
from grader.checking.extract.work import Work
from grader.checking.observe.builder import Builder
from tests.support import CATALOGUE, read_lesson, result_of, solution_cell

BLANK = 'def f():\n    """Do it."""\n    # YOUR CODE HERE\n    raise NotImplementedError()'
BOOM = "raise SystemError('scratch work was run')"


def values_of(*cells, history=False):
    """What `f()` gives at each moment that counts."""
    for answer in Work(cells, history=history).answers("f", frozenset()):
        builder = Builder(torch.device("cpu"))
        with suppress(NameError, TypeError):
            yield builder.build(Program("f", answer.steps))()
        assert not any(isinstance(error, SystemError) for error in builder.errors)


@pytest.mark.parametrize(
    "cells",
    [
        ["def f(): return 0", "def f(): return 7", BLANK],
        ["from operator import add as plus", "def f(): return plus(3, 4)"],
        ["from operator import *", "def f(): return add(3, 4)"],
        ["import no_such_module, operator", "def f(): return operator.add(3, 4)"],
        ["def f(): return g()", "check(f)", "def g(): return 7"],
        ["def g(): return 0", "def f(): return g()", "def g(): return 7", "check(f)"],
        ["def g(): return 7\ndef f(): return g()", "check(f)", "def g(): return 0"],
        ["n = 3", "n += 1", "n = n + 3", "def f(): return n"],
        ["t = {}\nfor i in range(8):\n    t[i] = i", "def f(): return t[7]"],
        ["t = []\nt.append(7)\nprint(t, 1 / 0)", "def f(): return t[0]"],
        ["w = torch.empty(())\nnn.init.constant_(w, 7)", "def f(): return w.item()"],
        ["n = 7\ndef f(x=n): return x\nn = 0"],
        ["x = 1 / 0", "def f():\n    x = 7\n    return x"],
        ["try:\n    from nowhere import n\nexcept ImportError:\n    n = 7", "def f(): return n"],
        ["def twice(g): return lambda: g() + 1", "@twice\ndef f(): return 6"],
        ["def f(): return 6", "f = (lambda g: lambda: g() + 1)(f)", "check(f)"],
        ["f = lambda: 7"],
        ["def f(): return 7", "f = 0.1"],
        ["é = 'é'; n = 7; 1 / 0", "def f(): return n"],
        ["%%time\ndef f(): return 7"],
        ["!pip install x\n%matplotlib inline\ndef f(): return 7\ntorch.var?"],
        [BOOM, "input()", "exit()", "def oops(:", f"def f(): return 7\n{BOOM}", "while True: pass"],
        ["def f(): return 7", "def f(:"],
        ["n = 7", "if ready(g):\n    n = train()", "def f(): return n"],
        ["from dataclasses import dataclass", "@dataclass\nclass C:\n    n: int = 7", "def f(): return C().n"],
        ["n = 7", "class C:\n    n = n", "def f() -> C: return C.n"],
    ],
)
def test_an_answer_comes_with_what_it_relies_on_and_nothing_else(cells):
    assert 7 in list(values_of(*cells))


def test_in_a_kernel_the_newest_definitions_count():
    cells = ["def g(): return 0", "def f(): return g()", "check(f)", "def g(): return 7"]
    assert list(values_of(*cells, history=True)) == [7]
    assert Work(["def f(): return 7", BLANK], history=True).answer("f", frozenset()) is None


@pytest.mark.parametrize("cell", [BLANK, "def f(): pass", "from grader.earlier import f", "# def f(): return 7"])
def test_not_attempted(cell):
    assert Work([cell]).answer("f", frozenset()) is None


def test_parts_are_left_to_be_supplied():
    cells = ["from grader.earlier import part as p", "def other(): return 1", "def f(): return p() + other()"]
    answer = Work(cells).answer("f", frozenset({"part", "other", "unused"}))
    assert answer.uses == {"part", "other"}
    assert "def other" not in str(answer.steps)


PIECES = ["def ", "f", "g", "(", ")", ":", "\n", "    ", "=", "1", "%", "!", "?", "\0", "'''", "é", "\\", "class ", "@"]
PIECES += ["return ", "import ", "global ", "lambda", "await ", "\f", ";", "%%", "from . ", "*", "nonlocal ", "\u3000"]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.text(), max_size=4))
def test_no_scratch_cell_hides_an_answer(scratch):
    work = Work([*scratch, "def the_answer(): return 7", *scratch])
    assert "def the_answer(): return 7" in [step.text for step in work.answer("the_answer", frozenset()).steps]


MAGICS = [
    "!ls",
    "x = !ls",
    "%time y = 1",
    "%pip install a",
    "len?",
    "?len",
    "if x:\n    !ls",
    "!echo a \\\n  b",
    "# !ls",
]
PYTHON = ["a = (1\n% 2)", "b = '''\n!ls\n%time\n'''", "c = 1 \\\n% 2", "d = [1\n!= 2]", "e = '#' # ' (", "f = '?'"]


@given(st.lists(st.sampled_from(MAGICS + PYTHON), max_size=8))
def test_magics_become_python_line_for_line_and_python_stays_as_it_is(pieces):
    source = "\n".join(["z = 0", *pieces])
    python = as_python(source)
    ast.parse(python)
    assert python.count("\n") == source.count("\n")
    assert all(piece in python for piece in pieces if piece in PYTHON)


def test_the_untouched_stub_of_an_heir_is_unanswered_but_an_heir_with_no_code_is_an_attempt():
    start = "class CachedGPT(MiniGPT):\n    def __init__(self, *sizes):\n        super().__init__(*sizes)\n"
    blank = "        raise NotImplementedError()\n"
    stub = start + blank + "    def step(self, ids):\n" + blank
    assert result_of("CachedGPT", stub).status == "unanswered"
    assert result_of("CachedGPT", start).status == "failed"
    assert result_of("CachedGPT", "class CachedGPT(MiniGPT):\n    pass").status == "failed"


@pytest.mark.parametrize("lesson", CATALOGUE.lessons)
def test_after_a_whole_lesson_has_run_an_answer_builds_only_on_what_it_calls(lesson):
    cells = [cell.source for cell in read_lesson(lesson).cells if cell.cell_type == "code"]

    def also_used(name, *earlier_attempts):
        work = Work([*cells, *earlier_attempts, solution_cell(name), f"check({name})"], history=True)
        return work.answer(name, CATALOGUE.earlier_than(name)).uses - set(CATALOGUE.listing(name).uses)

    for name in (exercises := set(CATALOGUE.lessons[lesson].outline.exercises)):
        assert not also_used(name), name
        # An attempt that sets an attribute could change what it is given, so the code that hands it on may count.
        assert not also_used(name, f"def {name}(p):\n    p.grad = None") & exercises, name


def test_a_list_of_names_counts_once_something_in_it_is_called():
    cells = ["def answer(): return answer.scale", "def patch(f): f.scale = 2", "both = [patch, answer]"]
    alone, called = (Work([*cells, more], history=True).answer("answer", []) for more in ("", "both[0](both[1])"))
    assert (len(alone.steps), len(called.steps)) == (1, 4)
