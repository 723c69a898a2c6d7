"""A solved lesson as the notebook that students get."""

import nbformat
from nbformat import NotebookNode

from grader.catalogue import Lesson
from grader.catalogue.loader import built_in_names
from grader.course.nbgrader.preprocessors import student_version
from grader.course.store.closing import closing_cells
from grader.course.store.edition import Edition


def for_students(solution: NotebookNode, lesson: Lesson) -> NotebookNode:
    notebook = student_version(solution)
    # What follows an instructor's lesson is known only when it is handed out.
    later = [] if lesson.folder else [name for name in built_in_names() if name > lesson.name]
    closing = closing_cells(lesson.name, Edition(notebook).language, min(later, default=""), linked=True)
    notebook.cells += map(nbformat.from_dict, closing)
    return notebook
