"""IPython's magics as plain Python, line for line. IPython's own translation reads a cell again for each magic."""

import re

_CELL_MAGIC = re.compile(r"\s*%%(\w+)(.*)\n?")
# These run the code after them in the notebook's own namespace. All others leave that as it is.
_WRAPPERS = ("time", "capture", "prun")
_ESCAPED = re.compile(r"(?P<target>[\w.,()\[\] ]+=\s*)?(?P<escape>[%!?])(?P<name>\w*)(?P<rest>.*)")
_HELP = re.compile(r"(\s*)[\w.*%\[\]]+\?\??\s*")
_QUOTES = ('"""', "'''", '"', "'")
_TOKEN = re.compile(r"""\\.?|\"{3}|'{3}|["'#()\[\]{}]""")


def as_python(source: str) -> str:
    # Few cells have magics, and a command that is otherwise quick should not wait for IPython.
    from IPython.core.inputtransformer2 import TransformerManager

    start = 0
    while magic := _CELL_MAGIC.match(source, start):
        start = magic.end()
        if magic[1] in ("writefile", "file"):
            return f"get_ipython().run_cell_magic('writefile', {magic[2].strip()!r}, {source[start:]!r})"
        if magic[1] not in _WRAPPERS:
            return ""
    lines = re.findall(r".*\n", source[start:] + "\n")
    count = len(lines)
    # Pasted prompts, and an indent that all lines share.
    for clean in TransformerManager().cleanup_transforms:
        lines = clean(lines)
    above = source.count("\n", 0, start) + count - len(lines)
    return "\n" * above + "\n".join(_translated([line.rstrip("\n") for line in lines]))


def _translated(lines: list[str]) -> list[str]:
    translated, state, in_magic = [], _Continuation(), False
    for line in lines:
        python = "" if in_magic else None if state.continues else _line_magic(line)
        in_magic = python is not None and line.endswith("\\") and not python.endswith("\\")
        translated.append(line if python is None else python)
        state.read(translated[-1])
    return translated


def _line_magic(line: str) -> str | None:
    if asked := _HELP.fullmatch(line):
        return f"{asked[1]}pass"
    if not (magic := _ESCAPED.fullmatch(line.lstrip())):
        return None
    start = line[: len(line) - len(line.lstrip())] + (magic["target"] or "")
    name, rest = magic["name"] if magic["escape"] == "%" else "", magic["rest"].strip()
    if name in _WRAPPERS and rest and not rest.startswith("-"):
        return start + rest
    if name == "run" and (files := [word for word in rest.split() if not word.startswith("-")]):
        return f"{start}exec(open({files[0]!r}).read())"
    return start + ("[]" if magic["target"] else "pass")


class _Continuation:
    """Whether the next line lies inside a string or brackets, where % and ! are Python's own."""

    def __init__(self) -> None:
        self._quote, self._depth, self._joined = "", 0, False

    @property
    def continues(self) -> bool:
        return bool(self._quote or self._depth > 0 or self._joined)

    def read(self, line: str) -> None:
        self._joined = False
        for token in _TOKEN.findall(line):
            self._joined = token == "\\"
            if self._quote:
                self._quote = "" if token.startswith(self._quote) else self._quote
            elif token == "#":
                break
            elif token in _QUOTES:
                self._quote = token
            else:
                self._depth += (token in "([{") - (token in ")]}")
