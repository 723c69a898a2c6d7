"""What students get: notebooks, the student's half of the package, and the files that install it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from grader import rules
from grader.catalogue import Catalogue
from grader.catalogue.checks_file import checks_files
from grader.catalogue.lesson import SOURCE
from grader.catalogue.worked import RELEASED
from grader.course.handout.packaging import (
    STUDENTS_HALF,
    package_files,
    project_file,
    pyproject,
    requirements,
    write_zip,
)
from grader.course.handout.releasing import answers_code, solution_files
from grader.course.store.assignment import Assignment
from grader.course.store.closing import closing_cells, with_closing
from grader.course.store.policy import Policy
from grader.course.templating import render
from grader.language import known, speaking
from grader.paths import in_language
from grader.updates import MANIFEST, OWN_LESSONS, Update, install, manifest_of

_IGNORED = ".venv/\n/work/\n__pycache__/\n.ipynb_checkpoints/\n"


@dataclass(frozen=True)
class Handout:
    catalogue: Catalogue
    lessons: Sequence[str]
    stand_ins: Sequence[str]
    language: str
    policy: Policy
    # Of the repository that it will be pushed to, if any.
    url: str = ""
    # The lessons whose worked solutions it releases.
    solutions: Sequence[str] = ()

    def write(self, out: Path) -> Update:
        """Write a zip, or else a folder, which may hold an earlier handout."""
        name = out.stem if out.suffix.lower() == ".zip" else out.resolve().name
        files = self.files(name)
        if out.suffix.lower() != ".zip":
            return install(files, out)
        # Each week's zip unpacks into a folder of its own, and so cannot land on a student's work.
        write_zip(out, {f"{name}/{path}": data for path, data in (files | {MANIFEST: manifest_of(files)}).items()})
        return Update(added=list(files))

    def files(self, name: str) -> dict[str, bytes]:
        files = package_files(STUDENTS_HALF) | {".gitignore": _IGNORED.encode()}
        files |= {file: project_file(file) for file in ("LICENSE", "constraints.txt")}
        files["environment.yml"] = project_file("environment.yml").replace(b".[", b".[lab,")
        files |= self._own_lessons() | dict(map(self._stand_ins, self.stand_ins))
        files |= {f"grader/{RELEASED}/{n}": data for n, data in solution_files(self.catalogue, self.solutions).items()}
        folder = in_language(Path("notebooks"), known(self.language)).as_posix()
        with speaking(self.language):
            setup = render("handout/setup_cell.jinja", name=name, url=self.url).strip()
            files |= {f"{folder}/{lesson}.ipynb": self._notebook(lesson, setup) for lesson in self.lessons}
            files["README.md"] = render(f"handout/README.{self.language}.md", url=self.url, folder=folder).encode()
        project, needs = pyproject()["project"], [*requirements("students"), *self.policy.packages]
        lab = requirements("lab")
        files[f"grader/{rules.IN_HANDOUT}"] = rules.Rules(self.policy.limits, self.policy.packages).text().encode()
        files["pyproject.toml"] = render("handout/pyproject.jinja", project=project, needs=needs, lab=lab).encode()
        return files

    def _own_lessons(self) -> dict[str, bytes]:
        """Return the checks of the instructor's lessons up to the last one given. Later ones stay unseen."""
        last, files = max([*self.lessons, *self.stand_ins, *self.solutions]), {}
        for name, lesson in self.catalogue.lessons.items():
            if lesson.folder and name <= last:
                references = map(lesson.reference_path, lesson.outline.exercises)
                for path in (*checks_files(lesson.checks), lesson.outline_path, *references):
                    files[f"{OWN_LESSONS}{name}/{path.relative_to(lesson.folder).as_posix()}"] = path.read_bytes()
        return files

    def _stand_ins(self, name: str) -> tuple[str, bytes]:
        place = (
            f"{OWN_LESSONS}{name}/{SOURCE}" if self.catalogue.lessons[name].folder else f"grader/_solutions/{name}.py"
        )
        return place, answers_code(self.catalogue, name)

    def _notebook(self, name: str, setup: str) -> bytes:
        # An instructor's own lesson has one edition, which goes into every handout.
        assignment = Assignment(name, self.catalogue.lessons[name], self.policy.points)
        edition, following = assignment.current(self.language), self.catalogue.after(name)
        closing = closing_cells(name, edition.language, following, linked=following in self.lessons)
        notebook = with_closing(assignment.with_points(edition), closing)
        cells = notebook["cells"]
        first = next(place for place, cell in enumerate(cells) if cell["cell_type"] == "code")
        cells.insert(first, cells[first] | {"id": "set-up", "metadata": {"deletable": False}, "source": setup})
        return json.dumps(notebook, ensure_ascii=False, indent=1).encode()
