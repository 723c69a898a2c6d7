"""The manual's list of supported names is complete, and all of it exists."""

import ast
import re
from dataclasses import fields
from importlib import import_module

import grader
from grader import contract
from grader.paths import PACKAGE, SOLUTIONS
from tests.support import ROOT


def listed():
    page = (ROOT / "docs" / "public-names.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(grader[\w.]*)` \|(.*)\|$", page, re.MULTILINE)
    return {f"{module}.{name}" for module, names in rows for name in re.findall(r"`(\w+)`", names)}


def used_by(lesson):
    nodes, modules = list(ast.walk(ast.parse(lesson.read_text(encoding="utf-8")))), {}
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module == "grader.lessons":
            modules |= {alias.asname or alias.name: f"grader.lessons.{alias.name}" for alias in node.names}
        elif (
            isinstance(node, ast.ImportFrom)
            and str(node.module).startswith("grader")
            and node.module != "grader.earlier"
        ):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
    for node in nodes:
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in modules:
            yield f"{modules[node.value.id]}.{node.attr}"


def test_every_name_that_a_lesson_uses_is_listed():
    used = {name for lesson in SOLUTIONS.glob("*.py") for name in used_by(lesson)}
    assert "grader.lessons.plots.curves" in used
    assert (used | {f"grader.{name}" for name in grader.__all__}) - listed() == set()


def test_a_copied_lessons_checks_need_only_listed_names():
    used = {name for checks in (PACKAGE / "exercises").glob("*.py") for name in used_by(checks)}
    assert "grader.contract.Exercise" in used
    assert (used | {f"grader.contract.{name}" for name in contract.__all__}) - listed() == set()


def test_the_page_on_checks_explains_every_public_name_and_field():
    words = set(re.findall(r"\w+", (ROOT / "docs" / "writing-checks.md").read_text(encoding="utf-8")))
    settings = {field.name for kind in (contract.Exercise, contract.Case) for field in fields(kind)}
    methods = {name for name in vars(contract.Trial) if not name.startswith("_")}
    set_by_the_grader = {"defined_in", "glimpse", "twist", "about", "in_training", "rehearsals"}
    assert {*contract.__all__, *settings, *methods} - words == set_by_the_grader


def test_every_listed_name_exists():
    places = [name.rsplit(".", 1) for name in listed()]
    assert [(module, name) for module, name in places if not hasattr(import_module(module), name)] == []


def test_every_listed_function_and_class_explains_itself():
    found = {name: getattr(import_module(name.rpartition(".")[0]), name.rpartition(".")[2]) for name in listed()}
    # A dataclass without a docstring is given its signature as one.
    silent = [
        n for n, it in found.items() if callable(it) and (not it.__doc__ or it.__doc__.startswith(f"{it.__name__}("))
    ]
    assert silent == []
