"""A grammar of what students do in a notebook around an answer to `gelu` or to `RMSNorm`.

Each line of it is a cell. `#` stands for a number: the right one, or a wrong one. The lines are model-written.
"""

import random

IMPORTS = """\
import functools, math, torch
from dataclasses import dataclass
from types import SimpleNamespace
from typing import ClassVar
from torch import nn
from grader import check"""

# For each way to read the number: the cells that make it, and those that change it.
NUMBERS = {
    "R": (
        ["R = #", "R: float = #", "R, other = #, 0", "def setup():\n    global R\n    R = #\nsetup()", "%time R = #"],
        [
            "R = #",
            "R *= # / R",
            "globals()['R'] = #",
            "exec('R = #')",
            "for R in (0.0, #):\n    pass",
            "if False:\n    R = #",
            "try:\n    1 / 0\nexcept ZeroDivisionError:\n    R = #",
            "def reset():\n    global R\n    R = #",
            "def reset():\n    global R\n    R = #\nlater = [reset]\nlater[0]()",
            "print(R := #)",
            "undefined_thing\nR = #",
            "R = #\nundefined_thing",
            "%%time\nR = #",
            "%timeit -n1 -r1 R = #",
            "del R",
            "def local():\n    R = #\nlocal()",
            "with torch.no_grad():\n    R = #",
        ],
    ),
    "cfg.r": (
        [
            "cfg = SimpleNamespace(r=#, log=[])",
            "class cfg:\n    r = #",
            "@dataclass\nclass Settings:\n    r: ClassVar[float] = #\ncfg = Settings()",
        ],
        [
            "cfg.r = #",
            "setattr(cfg, 'r', #)",
            "same = cfg\nsame.r = #",
            "def tune(it):\n    it.r = #\ntune(cfg)",
            "def tune(it):\n    it.r = #",
            "for it in [cfg]:\n    it.r = #",
            "box = {'it': cfg}\nbox['it'].r = #",
            "cfg = SimpleNamespace(r=#)",
        ],
    ),
    "table['r']": (
        ["table = {'r': #}", "table = dict(r=#)", "table = {}\ntable['r'] = #"],
        ["table['r'] = #", "table.update(r=#)", "table |= {'r': #}", "put = table.update\nput(r=#)", "table.clear()"],
    ),
    "held[0].item()": (
        ["held = torch.full((2,), #, dtype=torch.float64)"],
        ["held.fill_(#)", "nn.init.constant_(held, #)", "view = held[:1]\nview[0] = #", "copy = held.clone().fill_(#)"],
    ),
    "helper()": (
        ["def helper():\n    return #", "helper = lambda: #", "helper = functools.partial(float, #)"],
        [
            "def helper():\n    return #",
            "def better():\n    return #\nhelper = better",
            "old = helper\ndef helper(old=old):\n    return 0 * old() + #",
            "def helper(:\n    return #",
            "@functools.cache\ndef helper():\n    return #",
            "helper.__doc__ = '#'",
        ],
    ),
}
_GELU = "0.5 * x * (1 + torch.erf(x / math.sqrt({})))"
_INIT = """\
class RMSNorm(nn.Module):
    def __init__(self, d_model, eps=1e-6):
        super().__init__()
        self.weight, self.eps = nn.Parameter(torch.ones(d_model)), eps
"""
_NORM = "self.weight * x / (x.abs().pow({}).mean(-1, keepdim=True) + self.eps).sqrt()"
_ATTACH = "def attach(cls):\n    def add(f):\n        setattr(cls, f.__name__, f)\n    return add\n"
# For each exercise: the cells that answer it, and those that change the answer. `{}` is where the number is read.
ANSWERS = {
    "gelu": (
        [
            f"def gelu(x):\n    return {_GELU}",
            f"def gelu(x):\n    display(x.shape)\n    return {_GELU}",
            f"gelu = lambda x: {_GELU}",
            "def gelu(x, r={}):\n    return " + _GELU.format("r"),
            f"def v2(x):\n    return {_GELU}\ngelu = v2",
            f"def keep(f):\n    return functools.wraps(f)(lambda x: f(x))\n@keep\ndef gelu(x):\n    return {_GELU}",
            "def make(r):\n    return lambda x: " + _GELU.format("r") + "\ngelu = make({})",
            f"!echo hi\ndef gelu(x):\n    return {_GELU}\n%matplotlib inline",
            f"if True:\n    def gelu(x):\n        return {_GELU}",
        ],
        [
            "gelu = lambda x: x",
            "first = gelu\ndef gelu(x, first=first):\n    return first(x) + 0",
            "gelu = functools.partial(gelu)",
            "globals()['gelu'] = torch.relu",
            "for gelu in [gelu, torch.tanh]:\n    pass",
            "print(gelu(torch.ones(2)))",
            "def gelu(x:\n    return x",
            "1 / 0\ndef gelu(x):\n    return x",
        ],
    ),
    "RMSNorm": (
        [
            f"{_INIT}    def forward(self, x):\n        return {_NORM}",
            f"{_INIT}RMSNorm.forward = lambda self, x: {_NORM}",
            f"{_INIT}{_ATTACH}@attach(RMSNorm)\ndef forward(self, x):\n    return {_NORM}",
        ],
        [
            "RMSNorm.forward = lambda self, x: x",
            f"def forward(self, x):\n    return {_NORM}\nsetattr(RMSNorm, 'forward', forward)",
            "Norm = RMSNorm\nNorm.forward = lambda self, x: 2 * x",
            "class RMSNorm(RMSNorm):\n    pass",
            "class Other(RMSNorm):\n    def forward(self, x):\n        return x",
            "layer = RMSNorm(3)\nlayer.forward = lambda x: x",
            "layer = RMSNorm(3)\ntype(layer).forward = lambda self, x: x",
            "for cls in (RMSNorm,):\n    cls.forward = lambda self, x: -x",
        ],
    ),
}
SCRATCH = [
    "x = torch.randn(3)\nx",
    "1 / 0",
    "import no_such_package",
    "def oops(:",
    "!echo hi",
    "torch.erf?",
    "%who",
    "print('R = 0')",
    "raise SystemError",
    "k = 0\nwhile k < 100:\n    k += 1",
]


def notebook(seed):
    """Return an exercise, and the cells of a notebook that checks it at least once."""
    choose = random.Random(seed)
    name, read = choose.choice(["gelu", "gelu", "RMSNorm"]), choose.choice(list(NUMBERS))
    (makes, changes), (answers, alters) = NUMBERS[read], ANSWERS[name]
    cells = [choose.choice(makes), choose.choice(answers)]
    if choose.random() < 0.2:
        cells.reverse()
    for _ in range(choose.randrange(5)):
        pool = choose.choice([changes, changes, changes, alters, alters, answers, SCRATCH])
        cells.insert(choose.choice([len(cells), choose.randint(1, len(cells))]), choose.choice(pool))
    for _ in range(choose.choice([1, 1, 2])):
        cells.insert(choose.choice([len(cells), choose.randint(2, len(cells))]), f"check({name})")
    filled = [cell.replace("({})", f"({read})").replace("r={}", f"r={read}") for cell in cells]
    return name, [IMPORTS, *(c.replace("#", choose.choice(["2.0", "3.0"])) for c in filled)]
