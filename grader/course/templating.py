"""Filling in the templates. Every value is escaped unless a filter here has made it into HTML."""

import json
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from markupsafe import Markup, escape
from mdit_py_plugins.dollarmath import dollarmath_plugin
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from grader.course.store.files import TEMPLATES
from grader.language import _


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


@cache
def _environment() -> Environment:
    loader = FileSystemLoader(TEMPLATES)
    environment = Environment(
        loader=loader,
        autoescape=lambda name: str(name).endswith(".html"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.globals["_"] = _
    environment.filters |= {"points": _points, "python": _python, "lesson_text": _lesson_text, "literal": _literal}
    environment.filters["comment"] = _comment
    return environment


def _literal(value: object) -> str:
    """Write a string, or a list of them, as Python and TOML both read it."""
    return json.dumps(value, ensure_ascii=False)


def _points(value: float | None) -> str:
    return "–" if value is None else f"{round(value, 2):g}"


@lru_cache(maxsize=256)
def _python(code: str) -> Markup:
    return Markup(highlight(code, *_highlighter()))


@cache
def _highlighter() -> "tuple[PythonLexer, HtmlFormatter[str]]":
    return PythonLexer(), HtmlFormatter(nowrap=True)


@cache
def _lesson_text(markdown: str) -> Markup:
    """For the course's own text alone. Formulas become MathML, which needs no script."""
    return Markup(_parser(html=True).render(markdown))


def _comment(markdown: str) -> Markup:
    """Formgrader promises markers Markdown and formulas. They may quote a student, so HTML stays text."""
    return Markup(_parser(html=False).render(markdown))


@cache
def _parser(html: bool) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": html, "breaks": not html}).enable("table").disable("image")
    return parser.use(dollarmath_plugin, allow_space=False, allow_labels=False, renderer=_formula)


def _formula(tex: str, _options: object) -> str:
    # The converter escapes nothing, and has no one exception for a formula that it cannot read.
    if '"' not in tex:
        with suppress(Exception):
            return str(convert(tex.replace("<", r"\lt ").replace(">", r"\gt ")))
    return str(escape(f"${tex}$"))
