"""Imports point one way, so that a handout can leave out the last two layers."""

import ast

from grader.paths import PACKAGE

# Each may import only those before it.
LAYERS = [
    *("paths", "errors", "columns", "options", "language", "devices", "user_text", "updates"),
    *("lessons", "contract", "exercises", "checking", "earlier", "workspace", "isolation"),
    *("cli", "__init__", "__main__", "course", "authoring"),
]


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (f"{start}{alias.name}".split(".") for alias in node.names)


def test_imports_point_one_way_and_take_no_private_name():
    for path in PACKAGE.rglob("*.py"):
        own = LAYERS.index(path.relative_to(PACKAGE).parts[0].removesuffix(".py"))
        for name in (name for name in imported_names(path) if name[0] == "grader"):
            assert LAYERS.index(name[1]) <= own, (path, name)
            assert name[-1] == "_" or not name[-1].startswith("_"), (path, name)
