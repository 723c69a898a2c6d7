"""Telling a person's name from the other words in the name of a file or folder."""

import re
from collections.abc import Collection
from functools import lru_cache

_TASK_WORDS = (
    "hw|homeworks?|assignments?|submissions?|hand[ _-]?ins?|exercises?|lessons?|week|lab|section|downloads?|uploads?|"
    "late|abgaben?|aufgaben?|blatt|devoirs?|tareas?"
)
_FILE_WORDS = (
    "copy[ _]of|kopie[ _]von|copie[ _]de|copia[ _]de|copy|kopie|final|version|v(?=\\d)|draft|notebook|untitled|"
    "solutions?|solved|answers?|resubmi(t|ssion)|updated|fixed|completed|checkpoint"
)
_JAPANESE_WORDS = r"(第\d+回)?(課題|提出物?|宿題|演習)\d{0,2}|第\d+回"
_COPY_MARK = re.compile(r"(\s*\((\d{1,9})\)|-Copy(\d{1,9})|-(\d))$")
_EXTENSIONS = re.compile(r"(\.(ipynb|txt|json|zip|pdf|html?|py|docx))+$", re.IGNORECASE)


def copy_number(file_name: str) -> int:
    """Return the 2 of "name (2).ipynb", "name-2.ipynb" or "name-Copy2.ipynb"; else 0."""
    match = _COPY_MARK.search(_EXTENSIONS.sub("", file_name))
    return int(next(filter(None, match.groups()[1:]))) if match else 0


def name_in_file_name(file_name: str, lessons: Collection[str]) -> str:
    """Return "Jane Doe" for "Jane Doe - 07_layer_norm final (1).ipynb", and nothing if no name is left."""
    stem = re.sub(r"(\s*\(\d+\)|-Copy\d+)+$", "", _EXTENSIONS.sub("", file_name))
    left = _words(f"{_TASK_WORDS}|{_FILE_WORDS}", tuple(lessons)).sub("", re.sub("の?コピー", "", stem))
    left = re.sub(r"\(\d{0,2}\)", "", left).strip(" _-.,")
    return left if re.search(r"[^\W\d_]|\d{3}", left) or left == stem else ""


def names_the_task(folder: str, lessons: Collection[str]) -> bool:
    """Say whether a folder is called after what is in it, like "HW 7", and not after a student."""
    left, count = _words(_TASK_WORDS, tuple(lessons)).subn("", _EXTENSIONS.sub("", folder))
    return bool(count) and not re.search(r"[^\W\d_]{2}|\d{5}|[^\x00-\x7f]", left)


@lru_cache(maxsize=8)
def _words(words: str, lessons: tuple[str, ...]) -> re.Pattern[str]:
    """Match these words with any small number after them, and the lessons' names with any mark between their words."""
    titles = [r"[ _-]?".join(map(re.escape, lesson.split("_"))) + r"(-\d$)?" for lesson in lessons]
    # Without its number, a title of one word could be a name.
    titles += [r"[ _-]?".join(map(re.escape, name.split("_")[1:])) for name in lessons if name.count("_") > 1]
    whole_word = rf"(?<![^\W\d_])({words})([ _#-]?\d{{1,2}}(?!\d))?(?![^\W\d_])"
    return re.compile("|".join([*titles, whole_word, _JAPANESE_WORDS]), re.IGNORECASE)
