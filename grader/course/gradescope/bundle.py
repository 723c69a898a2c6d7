"""The zip that an instructor uploads to Gradescope. It holds the solutions and the secret."""

import json
from pathlib import Path

from grader.course.handout.packaging import STUDENTS_HALF, package_files, project_file, requirements, write_zip
from grader.course.store.files import TEMPLATES
from grader.course.store.folder import Course, new_marker
from grader.course.store.own_lessons import DRAFTS
from grader.language import LANGUAGES
from grader.paths import NOTEBOOKS, SOLUTIONS, in_language


def write_bundle(out: Path, lesson: str, course: Course | None) -> None:
    """With a course, the autograder has its points, limits, hidden cases, earlier editions and own lessons."""
    scripts = {"setup.sh": "setup.sh", "run_autograder": "run_autograder.sh"}
    files = {name: (TEMPLATES / "gradescope" / script).read_bytes() for name, script in scripts.items()}
    files = {name: data.replace(b"\r\n", b"\n") for name, data in files.items()}
    files |= package_files([*STUDENTS_HALF, "course"])
    files["constraints.txt"] = project_file("constraints.txt")
    files["requirements.txt"] = "\n".join(
        [*requirements("autograder"), *(course.policy.packages if course else ())]
    ).encode()
    files["assignment.json"] = json.dumps({"lesson": lesson}).encode()
    for name, root in (("notebooks", NOTEBOOKS), ("solutions", SOLUTIONS)):
        paths = [path for code in LANGUAGES for path in in_language(root, code).glob("*.ipynb")] + [*root.glob("*.py")]
        files |= {f"{name}/{path.relative_to(root).as_posix()}": path.read_bytes() for path in sorted(paths)}
    if course is None:
        files["course/course.json"] = new_marker().encode()
    else:
        # Every lesson, since the policy may name any of them.
        kept = [course.marker, course.policy_file, *sorted(course.editions.glob("*/*.ipynb"))]
        own = [found.folder for found in course.catalogue.lessons.values() if found.folder]
        kept += sorted(path for folder in own for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
        files |= {f"course/{path.relative_to(course.root).as_posix()}": path.read_bytes() for path in kept}
        files |= {f"course/{DRAFTS}/{name}/.unused": b"" for name in course.catalogue.left_out}
    write_zip(out, files, runnable=scripts)
