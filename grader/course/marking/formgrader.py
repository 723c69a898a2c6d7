"""nbgrader's Formgrader, served for a course."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from grader.course.store.folder import EXCHANGE, Course
from grader.workspace import jupyter_command

_EXTENSION = "--ServerApp.jpserver_extensions=grader.course.nbgrader.formgrader=True"


def serve_formgrader(course: Course, options: Sequence[str]) -> int:
    """Run until Ctrl-C, and return the server's exit code."""
    (course.root / EXCHANGE).mkdir(exist_ok=True)
    command = [*jupyter_command(course.root, "/formgrader/gradebook"), "-y", _EXTENSION, *options]
    # Formgrader's buttons look for nbgrader's helpers on the PATH, and a virtual environment may not be activated.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    server = subprocess.Popen(command, cwd=course.root, env=os.environ | {"PATH": path})
    # Whatever ends the marking, this process lives on to publish the marks.
    usual = {s: signal.signal(s, lambda *_: server.terminate()) for s in (signal.SIGINT, signal.SIGTERM)}
    try:
        return max(server.wait(), 0)
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
