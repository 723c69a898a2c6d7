"""Making markdown that renders as it was meant, in a language that puts no spaces between words."""

import re
from collections.abc import Callable

from grader.columns import width

CODE = r"```.*?```|`[^`]+`"
FORMULA = r"\$\$.*?\$\$|(?<!\\)\$[^$]+\$"
LINK = r"(?<=\]\()[^()\s]+(?=\))"
_STARTS_A_LINE = re.compile(r"\s*([-*+] |\d+\. |[|>#\0]|</?(details|summary)|$)")
_ENDS_A_LINE = re.compile(r"^#|^$|(  |\0|</summary>)$")
_MARK = "\ue000"


def unwrap(text: str) -> str:
    """Join the lines of each paragraph and list item. A browser would show each break as a space."""

    def join(masked: str) -> str:
        lines = masked.split("\n")
        joined = lines[:1]
        for line in lines[1:]:
            last = joined[-1]
            if _STARTS_A_LINE.match(line) or _ENDS_A_LINE.search(last):
                joined.append(line)
            else:
                space = "" if width(last[-1]) == width(line.strip()[0]) == 2 else " "
                joined[-1] += space + line.strip()
        return "\n".join(joined)

    return _outside(r"```.*?```|\$\$.*?\$\$", "\0", join, text)


def mend_emphasis(text: str) -> str:
    """Write bold and italics as HTML where CommonMark would show the stars, as in `**予想。**次に`.

    Stars that touch punctuation on the inside count only if they have a space or punctuation on the outside.
    """

    def mended(found: re.Match[str]) -> str:
        inner, tag = found[2], "strong" if found[1] == "**" else "em"
        before, after = found.string[: found.start()][-1:], found.string[found.end() :][:1]
        fails = (before.strip() and not inner[0].isalnum()) or (after.strip() and not inner[-1].isalnum())
        return f"<{tag}>{inner}</{tag}>" if fails else found[0]

    stars = re.compile(r"(?<![*\\])(\*\*?)([^*\s](?:[^*\n]*[^*\s])?)\1(?!\*)")
    return _outside(f"{CODE}|{FORMULA}", _MARK, lambda masked: stars.sub(mended, masked), text)


def one_folder_down(text: str) -> str:
    """Mend the links that leave the notebooks' folder. Those to other lessons stay within the edition."""

    def moved(link: re.Match[str]) -> str:
        return link[0] if re.match(r"[a-z]+:|[#/]|[^/]+\.ipynb", link[0]) else f"../{link[0]}"

    return _outside(f"{CODE}|{FORMULA}", _MARK, lambda masked: re.sub(LINK, moved, masked), text)


def _outside(pattern: str, mark: str, change: Callable[[str], str], text: str) -> str:
    """Apply `change` to the text, with `mark` standing in for each match of `pattern`."""
    kept = re.compile(pattern, re.DOTALL)
    pieces = kept.finditer(text)
    return re.sub(mark, lambda _: next(pieces)[0], change(kept.sub(mark, text)))
