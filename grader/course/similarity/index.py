"""Finding the answers that are most like one answer, in a time that does not depend on how many there are."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from itertools import chain

# A key that more answers have says little, and the members of a larger ring are still linked through each other.
_REMEMBERED = 24


class Index:
    def __init__(self) -> None:
        self._holders: dict[str, deque[int]] = defaultdict(lambda: deque(maxlen=_REMEMBERED))

    def add(self, number: int, keys: Iterable[str]) -> None:
        for key in keys:
            self._holders[key].append(number)

    def closest(self, keys: Iterable[str], most: int) -> list[int]:
        """Return the numbers that share the most keys. Rare keys are counted twice, or common ones would drown them."""
        lists = [holders for key in keys if (holders := self._holders.get(key))]
        rare = (holders for holders in lists if len(holders) < _REMEMBERED)
        return [number for number, _ in Counter(chain(*lists, *rare)).most_common(most)]
