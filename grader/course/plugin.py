"""What every course's `nbgrader_config.py` imports, so this name is fixed."""

from grader.course.nbgrader.settings import configure

__all__ = ["configure"]
