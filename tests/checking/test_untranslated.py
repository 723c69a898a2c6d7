"""A lesson that is not translated yet stands in English in the Japanese edition, and says so wherever it is met."""

import json

import pytest

from grader.authoring.samples import save
from grader.course.handout.contents import Handout
from grader.course.store.policy import Policy
from grader.language import NOT_TRANSLATED, _, speaking
from grader.studying.looking_up import worked
from grader.workspace import fill_workspace, untranslated
from tests.support import CATALOGUE, NORM, filled_in, grade, result_of, right_answers, statuses, wrong_answer

WAITING = [name for name, lesson in CATALOGUE.lessons.items() if lesson.awaits_translation("ja")]
with speaking("ja"):
    NOTICE = _(NOT_TRANSLATED)

pytestmark = pytest.mark.skipif(not WAITING, reason="every lesson is translated")


def first_exercise(lesson):
    return next(iter(CATALOGUE.lessons[lesson].outline.exercises))


def test_the_working_copy_and_the_handout_have_every_lesson_and_mark_these(tmp_path):
    added = fill_workspace(CATALOGUE, tmp_path, "ja")
    assert [path.stem for path in added] == list(CATALOGUE.lessons) and NOTICE != NOT_TRANSLATED
    marked = [path.stem for path in added if NOTICE in path.read_text(encoding="utf-8")]
    assert marked == untranslated(CATALOGUE, added, "ja") == WAITING and not untranslated(CATALOGUE, added, "en")
    files = Handout(CATALOGUE, WAITING[:1], [], "ja", Policy()).files("week")
    assert NOTICE in "".join(json.loads(files[f"notebooks/ja/{WAITING[0]}.ipynb"])["cells"][0]["source"])


@pytest.mark.parametrize("language", ["en", "ja"])
def test_a_failed_check_and_a_solution_say_so(language):
    for lesson in (NORM, WAITING[0]):
        name = first_exercise(lesson)
        with speaking(language):
            texts = str(result_of(name, wrong_answer(name))), worked(name, CATALOGUE.lessons[lesson]).text
        assert [NOTICE in text for text in texts] == [language == "ja" and lesson != NORM] * 2
        assert not any(NOT_TRANSLATED in text for text in texts)


def test_it_is_graded_and_the_feedback_says_so(course):
    lesson = WAITING[0]
    for language in ("en", "ja"):
        save(filled_in(lesson, right_answers(lesson), language), course.parent / "in" / language / f"{lesson}.ipynb")
    grade(course)
    for language in ("en", "ja"):
        assert set(statuses(course, language, lesson).values()) <= {"passed", "manual", "unanswered"}
        assert statuses(course, language, lesson)[first_exercise(lesson)] == "passed"
        page = (course / "feedback" / language / f"{lesson}.html").read_text(encoding="utf-8")
        assert (NOTICE in page) == (language == "ja") and NOT_TRANSLATED not in page
