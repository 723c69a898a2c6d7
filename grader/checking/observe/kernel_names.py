"""Harmless versions of the names that a kernel provides, for code that runs outside one or inside a check."""

from pathlib import Path
from typing import Any, NoReturn

from grader.checking.extract.statements import FOR_THE_STUDENT


class _Anything:
    def __getattr__(self, name: str) -> "_Anything":
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> "_Anything":
        return self


class _Shell(_Anything):
    def __init__(self, namespace: dict[str, Any], writes_files: bool) -> None:
        self.user_ns = self.user_global_ns = namespace
        self._writes_files = writes_files

    def run_cell(self, code: str, *args: Any, **kwargs: Any) -> None:
        exec(code, self.user_ns)

    def run_cell_magic(self, name: str, line: str, body: str) -> None:
        if name == "writefile" and self._writes_files:
            appends = line.startswith(("-a ", "--append "))
            target = line.split(maxsplit=1)[1] if appends else line
            with Path(target.strip("\"'")).open("a" if appends else "w", encoding="utf-8") as file:
                file.write(body + "\n")


def display(*values: object, **options: object) -> None:
    for value in values:
        print(repr(value))


def _input(prompt: object = "") -> NoReturn:
    raise EOFError("nobody is here to type an answer")


def kernel_names(namespace: dict[str, Any], writes_files: bool) -> dict[str, Any]:
    shell = _Shell(namespace, writes_files)
    checking: dict[str, Any] = dict.fromkeys(FOR_THE_STUDENT, lambda *_, **__: None) | {"ready": lambda *_: True}
    return {"display": display, "get_ipython": lambda: shell, "input": _input, **checking}
