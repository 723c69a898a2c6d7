"""The marking page as an extension of Jupyter Server. JupyterHub's settings name this module, so its name is fixed."""

import logging
import os
import re
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jupyter_server.auth.authorizer import Authorizer
from jupyter_server.serverapp import ServerApp
from jupyter_server.utils import url_path_join
from tornado.ioloop import IOLoop
from tornado.web import RedirectHandler
from traitlets import Unicode
from traitlets.config import Config, Configurable

from grader.course.marking.actions import run_grader
from grader.course.marking.handlers import RESOURCE, ROUTES, Site
from grader.course.reports.publish import refresh
from grader.course.store.folder import Course
from grader.course.store.marking_address import announced
from grader.errors import GraderError

_QUIET_SECONDS = 15


class Marking(Configurable):
    course = Unicode(help="The course folder. Default: GRADER_COURSE.").tag(config=True)


class MarkingOnly(Authorizer):
    """The token of `grader mark` goes to assistants, and must not open kernels or the instructor's files."""

    def is_authorized(self, handler: Any, user: Any, action: str, resource: str) -> bool:
        return resource == RESOURCE


class Publisher:
    """Carries the marks into `scores.csv`, the feedback and the report, once the markers pause."""

    def __init__(self, root: Path, log: logging.Logger) -> None:
        self._root, self._log = root, log
        self._timer: object = None

    def soon(self) -> None:
        loop = IOLoop.current()
        if self._timer:
            loop.remove_timeout(self._timer)
        self._timer = loop.call_later(_QUIET_SECONDS, loop.run_in_executor, None, self._publish)

    def _publish(self) -> None:
        try:
            run_grader(Course(self._root), "report")
        except GraderError as error:
            self._log.warning("The marks are saved, but scores.csv and the report are not up to date: %s", error)


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server: ServerApp) -> None:
    if not (folder := Marking(parent=server).course or os.environ.get("GRADER_COURSE")):
        raise GraderError("The marking page needs a course: set c.Marking.course, or GRADER_COURSE.")
    root, start = Path(folder).expanduser().resolve(), url_path_join(server.base_url, "marking")
    site = {"site": Site(root, Publisher(root, server.log).soon)}
    routes: list[Any] = [(f"{start}/{pattern}", handler, site) for pattern, handler in ROUTES.items()]
    server.web_app.add_handlers(".*$", [(start, RedirectHandler, {"url": f"{start}/", "permanent": False}), *routes])


def _for_the_server(option: str) -> str:
    """JupyterLab takes the server's options under two older names too."""
    found = re.match(r"--(?:NotebookApp|LabApp)\.(\w+)", option)
    return f"--ServerApp.{option[found.start(1) :]}" if found and found[1] in ServerApp.class_traits() else option


def serve(course: Course, options: Sequence[str]) -> int:
    """Run a server with nothing but this page, until Ctrl-C. Return its exit code."""
    settings = {"default_url": "/marking/", "open_browser": True, "log_level": logging.WARNING}
    settings |= {"authorizer_class": MarkingOnly, "root_dir": str(course.root), "allow_root": True}
    config = Config({"ServerApp": settings | {"jpserver_extensions": {__name__: True}}})
    config.Marking.course = str(course.root)
    server = ServerApp.instance(config=config)
    try:
        server.initialize(list(map(_for_the_server, options)), find_extensions=False)
        # Jupyter handles Ctrl-C only in a terminal, and a background job starts with that signal ignored.
        signal.signal(signal.SIGINT, lambda *_: server.stop(from_signal=True))
        with announced(course.root, address := url_path_join(server.connection_url, "marking/")):
            refresh(course)
            token = server.identity_provider.token
            print(
                f"Mark at {address}{f'?token={token}' * bool(token)}\nWhen you are done, press Ctrl-C here.", flush=True
            )
            server.start()
    except SystemExit as end:
        return end.code if isinstance(end.code, int) else 1
    return 0
