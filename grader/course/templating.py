"""Filling in the templates. Every value is escaped unless a filter here has made it into HTML."""

import json
from functools import cache, lru_cache
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from grader.course.rendering import comment, lesson_text, student_text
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
    environment.filters |= {"points": _points, "python": _python, "literal": _literal}
    environment.filters |= {show.__name__: show for show in (lesson_text, comment, student_text)}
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
