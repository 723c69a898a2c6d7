"""What an answer may use. A handout carries its course's rules, so that a student's check applies the same."""

import json
import re
import sys
from dataclasses import asdict, dataclass
from functools import cache
from importlib.metadata import packages_distributions

from grader.paths import PACKAGE

IN_HANDOUT = "_rules.json"
# Students and graders both have these, by the names that import them.
_EVERYWHERE = {"torch", "numpy", "einops", "matplotlib", "IPython", "tqdm", "typing_extensions", "grader"}


@dataclass(frozen=True)
class Limits:
    # For an exercise's public cases together, and again for its hidden ones.
    seconds: float = 10.0
    memory_mb: int = 1024
    # For the results, and again for all the files in the scratch folder.
    output_mb: int = 64


@dataclass(frozen=True)
class Rules:
    limits: Limits = Limits()
    # More packages that answers may import, by the names that pip knows them by.
    packages: tuple[str, ...] = ()

    def allows(self, module: str) -> bool:
        if module in _EVERYWHERE or module in sys.stdlib_module_names or module == "__main__":
            return True
        allowed = set(map(_plain, self.packages))
        return bool(allowed) and not allowed.isdisjoint(map(_plain, [module, *_distributions().get(module, [])]))

    def text(self) -> str:
        return json.dumps(asdict(self), indent=1) + "\n"


@cache
def students_rules() -> Rules:
    """Return the rules of the handout that this is, or else the usual ones."""
    if not (path := PACKAGE / IN_HANDOUT).is_file():
        return Rules()
    stored = json.loads(path.read_bytes())
    return Rules(Limits(**stored["limits"]), tuple(stored["packages"]))


_distributions = cache(packages_distributions)


def _plain(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
