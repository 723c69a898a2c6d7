"""Parts from earlier lessons: `from grader.earlier import softmax`.

Each is your own, from the notebook saved in this folder, if it passes its check; otherwise the course's.
"""

from typing import Any

from grader.catalogue.loader import installed as _installed
from grader.checking.notebook.earlier_parts import earlier_part as _earlier_part
from grader.language import _


def __getattr__(name: str) -> Any:
    if name not in _installed().homes:
        raise AttributeError(_("There is no exercise called {name!r}.").format(name=name))
    return _earlier_part(_installed(), name)
