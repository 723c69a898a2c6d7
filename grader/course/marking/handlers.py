"""From web requests to pages and actions. Jupyter Server has checked the login before any of them runs."""

import json
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import JupyterHandler
from tornado.ioloop import IOLoop
from tornado.web import authenticated

from grader.course.marking.actions import READING, WRITING, Presence, Request
from grader.course.marking.answers import Refused, local_time
from grader.course.marking.giving import Conflict
from grader.course.marking.pages import PAGES, find_record
from grader.course.marking.work import stored_file
from grader.course.reports.class_report import report_page
from grader.course.reports.feedback import feedback_page
from grader.course.reports.publish import look
from grader.course.similarity.page import similarity_page
from grader.course.store.folder import Course
from grader.course.templating import render
from grader.errors import GraderError

RESOURCE = "marking"
_STATIC, _NAME_COOKIE = Path(__file__).with_name("static"), "grader-marker"
_TYPES = {".js": "text/javascript", ".css": "text/css"}


@dataclass
class Site:
    root: Path
    # Called after each change of a mark.
    changed: Callable[[], None]
    presence: Presence = field(default_factory=Presence)


class _Handler(JupyterHandler):
    auth_resource = RESOURCE

    def initialize(self, site: Site) -> None:
        self.site, self.nonce = site, secrets.token_hex(16)
        self.set_header("Cache-Control", "no-store")
        # Only the page's own script tags carry this number, so nothing of a student's could run even if it got in.
        allowed = (
            f"script-src 'nonce-{self.nonce}'; style-src 'self' 'unsafe-inline'; img-src data:; connect-src 'self'"
        )
        policy = f"default-src 'none'; {allowed}; form-action 'self'; base-uri 'none'; frame-ancestors 'self'"
        self.set_header("Content-Security-Policy", policy)

    @property
    def login(self) -> str:
        """The user's name, where the login knows one, as JupyterHub's does. A token makes up an anonymous one."""
        return "" if self.current_user.name.startswith("Anonymous ") else str(self.current_user.name)

    @property
    def marker(self) -> str:
        return self.login or unquote(self.get_cookie(_NAME_COOKIE) or "")

    def page(self, template: str, values: dict[str, Any]) -> str:
        frame = {"language": "en", "nonce": self.nonce, "xsrf": self.xsrf_token.decode(), "course": self.site.root.name}
        frame |= {"marker": self.marker, "base": f"{self.base_url}marking/", "login": self.login}
        return render(f"marking/{template}", **frame, **values)

    async def show(self, make: Callable[[Course], str | bytes]) -> None:
        """Each request reads the course afresh, in a thread, so that a slow page holds up no mark."""
        _ = self.xsrf_token
        try:
            self.write(await IOLoop.current().run_in_executor(None, lambda: make(Course.existing(self.site.root))))
        except (GraderError, OSError) as error:
            self.set_status(404 if isinstance(error, Refused) else 503)
            self.set_header("Content-Type", "text/html; charset=UTF-8")
            self.clear_header("Content-Disposition")
            self.write(self.page("problem.html", {"problem": str(error)}))


class PageHandler(_Handler):
    @authenticated
    @authorized
    async def get(self, name: str) -> None:
        query = {key: self.get_query_argument(key, strip=False) for key in self.request.query_arguments}

        def make(course: Course) -> str:
            if name == "report":
                return report_page(look(course), marking="./")
            if name == "similar":
                return _similar(course, query.get("lesson", ""))
            if name not in PAGES:
                raise Refused(f"There is no page {name!r}.")
            template, values = PAGES[name](course, query)
            return self.page(template, values | {"local_time": partial(local_time, course)})

        await self.show(make)


def _similar(course: Course, lesson: str) -> str:
    """One lesson, the latest unless it is named: a whole term would keep the marker waiting."""
    results = look(course)
    lessons = [lesson] if lesson in results.lessons else results.lessons[-1:]
    return similarity_page(results, lessons, lambda student: f"student?name={quote(student, safe='')}")


class FeedbackHandler(_Handler):
    @authenticated
    @authorized
    async def get(self, student: str, lesson: str) -> None:
        def make(course: Course) -> str:
            results = look(course)
            if not (record := next((each for each in results.shown if each.key == (student, lesson)), None)):
                raise Refused(f"{student!r} has no feedback for {lesson!r}.")
            return feedback_page(results, record, results.name_of(record))

        await self.show(make)


class FileHandler(_Handler):
    @authenticated
    @authorized
    async def get(self, student: str, lesson: str) -> None:
        # A download, whatever the file really holds.
        self.set_header("Content-Type", "application/octet-stream")
        self.set_attachment_header(f"{student} - {lesson}.ipynb")
        digest = self.get_query_argument("file", "")
        await self.show(lambda course: stored_file(course, find_record(course, student, lesson), digest).read_bytes())


class StaticHandler(_Handler):
    @authenticated
    @authorized
    def get(self, name: str) -> None:
        if not (path := _STATIC / name).is_file():
            return self.send_error(404)
        self.set_header("Content-Type", f"{_TYPES[path.suffix]}; charset=UTF-8")
        return self.write(path.read_bytes())


class ActionHandler(_Handler):
    """A refusal is answered with 400 or 409. With 503, the page keeps the mark and tries again."""

    @authenticated
    @authorized
    async def post(self, name: str) -> None:
        marker, action = self.marker, (READING | WRITING).get(name)

        def act() -> dict[str, Any]:
            try:
                sent = json.loads(self.request.body)
            except (ValueError, RecursionError):
                sent = None
            if not action or not isinstance(sent, dict):
                raise Refused("The page sent something that this server does not know: reload it.")
            return action(Request(Course.existing(self.site.root), marker, sent, self.site.presence))

        try:
            self.write(await IOLoop.current().run_in_executor(None, act))
        except Conflict as conflict:
            self.set_status(409)
            self.write({"message": str(conflict), "now": conflict.now})
        except (GraderError, OSError) as error:
            self.set_status(400 if isinstance(error, Refused) else 503)
            self.write({"message": str(error)})
        else:
            if name in WRITING:
                self.site.changed()


# The addresses of feedback and files are those within the course folder, so the report's links hold in both places.
ROUTES = {
    r"api/(\w+)": ActionHandler,
    r"static/(\w+\.(?:js|css))": StaticHandler,
    r"feedback/([^/]+)/([^/]+)\.html": FeedbackHandler,
    r"submitted/([^/]+)/([^/]+)/[^/]+\.ipynb": FileHandler,
    r"(\w*)": PageHandler,
}
