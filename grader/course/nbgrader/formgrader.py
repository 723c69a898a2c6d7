"""A Jupyter Server extension that makes Formgrader's pages true to the course. `formgrader.js` is its other half."""

import json
from pathlib import Path
from typing import Any

from jupyter_server.utils import url_path_join
from nbgrader.server_extensions.formgrader import apihandlers, handlers
from nbgrader.server_extensions.formgrader.base import BaseApiHandler
from tornado import web

from grader.course.reports.publish import look
from grader.course.store.folder import Course
from grader.errors import GraderError


class _FreshMarks(BaseApiHandler):
    """Formgrader keeps one session for good, which would hide marks that were given elsewhere since."""

    def prepare(self, **options: Any) -> Any:
        if gradebook := self.settings["nbgrader_gradebook"]:
            gradebook.db.expire_all()
        return super().prepare(**options)


class _Script(BaseApiHandler):
    """Every page of Formgrader's loads this one script, so ours rides on it."""

    @web.authenticated
    def get(self) -> None:
        scripts = Path(handlers.static_path, "js", "utils.js"), Path(__file__).with_suffix(".js")
        self.set_header("Content-Type", "text/javascript; charset=utf-8")
        self.write(";\n".join(path.read_text(encoding="utf-8") for path in scripts))


class _State(BaseApiHandler):
    """What the gradebook's tables cannot tell about each hand-in of a lesson."""

    @web.authenticated
    def get(self, lesson: str) -> None:
        try:
            results = look(Course(Path(self.coursedir.root)), lesson)
        except GraderError as error:
            self.set_status(500)
            self.write({"error": str(error)})
            return
        state: dict[str, dict[str, Any]] = {
            record.student: {
                "name": results.name_of(record),
                "total": record.total,
                "penalty": record.penalty,
                "failure": record.failure.message if record.failure else "",
                "doubts": [],
            }
            for record in results.records
        }
        for doubt in (doubt for doubt in results.doubts if doubt.student in state):
            state[doubt.student]["doubts"].append(doubt.says)
        self.set_header("Content-Type", "application/json")
        self.write(json.dumps(state))


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server: Any) -> None:
    """Extensions load in the order of their names, and the first handler of an address wins: ours, not nbgrader's."""
    routes: list[tuple[str, type]] = [
        (r"/formgrader/static/js/utils\.js", _Script),
        (r"/formgrader/api/course_state/([^/]+)", _State),
        *((path, type(each.__name__, (_FreshMarks, each), {})) for path, each in apihandlers.default_handlers),
    ]
    base = server.web_app.settings["base_url"]
    # A login on one of Formgrader's pages would hold for those alone, and its Preview would ask for the token again.
    server.identity_provider.cookie_options.setdefault("path", base)
    server.web_app.add_handlers(".*$", [(url_path_join(base, path), handler) for path, handler in routes])
