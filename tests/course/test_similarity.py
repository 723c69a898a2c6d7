"""`grader similar`: who is listed, who is not, and what is said about them."""

import ast
import keyword
import random
import re
import shutil
from dataclasses import replace

import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st

from grader.catalogue.worked import worked_solutions
from grader.course.reports.class_results import ClassResults
from grader.course.reports.terminal import say
from grader.course.roster.people import read_roster
from grader.course.similarity import matches
from grader.course.similarity.findings import find_similar
from grader.course.similarity.fingerprints import prints_of, shapes_of
from grader.course.similarity.page import similarity_page
from grader.course.similarity.terminal import lines_of
from grader.course.similarity.tokens import code_tokens, visible, words
from grader.course.store.arrival import Arrival
from grader.course.store.assignment import Assignment
from grader.course.store.folder import Course
from grader.course.store.records import Record, Score
from tests.course.classroom import set_policy
from tests.support import CATALOGUE, NORM, WRITTEN, grade, hand_in, run

EXERCISE, ATTENTION, ITS_QUESTION = "layer_norm_numpy", "02_attention", "masking_without_infinity"
HOMES = {name: lesson.name for lesson in CATALOGUE.lessons.values() for name in lesson.names}
UNUSUAL = """\
def layer_norm_numpy(x, gamma, beta, eps=1e-5):
    rows = x.reshape(-1, x.shape[-1]).astype(np.float64).copy()
    middle = np.add.reduce(rows, 1)[:, np.newaxis] / float(len(rows[0]))
    spread = np.einsum("ij,ij->i", rows - middle, rows - middle) / max(1, rows.shape[1])
    rows = np.divide(np.subtract(rows, middle), np.power(spread + eps, 0.5).reshape(-1, 1))
    return np.add(np.multiply(rows.reshape(x.shape), gamma), beta).astype(x.dtype)
"""
USUAL = """\
def layer_norm_numpy(x, gamma, beta, eps=1e-5):
    m = np.mean(x, -1, keepdims=True)
    return gamma * (x - m) / (np.var(x, -1, keepdims=True) + eps) ** 0.5 + beta
"""
COMMENT = "my cat walked over the keyboard twice while I was hunting for this silly bug"
JAPANESE = (
    "時間方向に平均を取るので、まだ見てはいけない単語が混ざる。これでは訓練の損失だけ下がって、本番では使えないと思う。"
    "もう一つはバッチ方向で、無関係な文どうしが影響し合い、件数が小さいと統計量が不安定になる。"
)


def prose(seed, length=60):
    rng = random.Random(seed)
    return " ".join("".join(rng.choices("bcdfgklmnprst", k=5)) for _ in range(length))


def reworded(text, seed, every=8):
    return " ".join(
        prose((seed + 1) * 1000 + n, 1) if (n + seed) % every == 0 else w for n, w in enumerate(text.split())
    )


def honest(size):
    return {f"honest{number}": {WRITTEN: prose(-1 - number - 10**6), EXERCISE: USUAL} for number in range(size)}


def results_of(course, students, roster=None):
    """A student's answers are texts or whole scores, by name."""
    records = []
    for student, answers in sorted(students.items()):
        for lesson in sorted({HOMES[name] for name in answers}):
            scores = [score_of(name, answer) for name, answer in answers.items() if HOMES[name] == lesson]
            records.append(Record(student, lesson, Arrival(f"{lesson}.ipynb"), scores))
    if roster:
        (course / "given.csv").write_text(roster, encoding="utf-8")
    return ClassResults(Course(course), records, roster and read_roster(course / "given.csv"))


def score_of(name, answer):
    if isinstance(answer, Score):
        return answer
    if name in CATALOGUE.homes:
        return Score(name, "passed", code=answer)
    return Score(name, "manual", message=answer, written=True)


def names(findings):
    return [[author.name for author in finding.authors] for finding in findings]


def alike(course, students, roster=None):
    return names(find_similar(results_of(course, students, roster)).alike)


def printed(course, students):
    return "\n".join(lines_of(find_similar(results_of(course, students))))


def solution_of(lesson, language="en"):
    return {name: it.code or it.text for name, it in worked_solutions(CATALOGUE.lessons[lesson], language).items()}


@pytest.fixture(autouse=True)
def one_catalogue(monkeypatch):
    """Reading the lessons anew for each course would take most of the time."""
    monkeypatch.setattr("grader.course.store.folder.catalogue_of", lambda root: CATALOGUE)


ANY_TEXT = st.lists(st.integers(0, 0xFFFF).map(chr)).map("".join) | st.text("ab1_ \n\\#'\"$()[]{}:;,.=é平均をカナｶ　")


@given(ANY_TEXT)
def test_the_tokens_of_any_code_are_its_text_in_order(text):
    tokens = list(code_tokens(text))
    assert all(token.text == text[token.start : token.end] != "" for token in tokens)
    edges = [0, *(edge for token in tokens for edge in (token.start, token.end)), len(text)]
    assert edges == sorted(edges)
    left_out = [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    assert all(re.fullmatch(r"(\s|\\\r?\n)*", gap) for gap in left_out)


@given(ANY_TEXT, st.booleans())
def test_every_fingerprint_lies_in_its_text(text, written):
    assert all(0 <= it.start < it.end <= len(text) for prints in prints_of(text, written).values() for it in prints)


@given(st.lists(st.text("abcXYZ", min_size=1), max_size=20), st.sampled_from([" ", ", ", "\n", "** ", "　"]))
def test_words_ignore_case_width_punctuation_and_unseen_characters(some, between):
    wide = ["\u200b".join(chr(ord(letter) + 0xFEE0) for letter in word.upper()) for word in some]
    assert [word.text for word in words(visible(between.join(wide)))] == [word.lower() for word in some]


NAMES = st.from_regex(r"[a-z]{1,6}_?[0-9]?", fullmatch=True).filter(lambda name: not keyword.iskeyword(name))


@given(st.lists(NAMES, min_size=4, max_size=4), st.sampled_from([", ", ",", " ,\n   ", ",  # a note\n"]))
def test_the_shape_of_code_survives_renaming_and_formatting(new, comma):
    renaming = dict(zip(["rows", "middle", "spread", "x"], new, strict=True))
    code = re.sub(r"\b(rows|middle|spread|x)\b", lambda name: renaming[name[0]], UNUSUAL)
    code = re.sub(r"= (np\..*)\)\n", r"= (\n\1,)\n)\n", code).replace(", ", comma).replace('"', "'")
    ast.parse(code)
    assert shapes_of(code) == shapes_of(UNUSUAL) != shapes_of(UNUSUAL.replace("np.power", "np.hypot"))


def test_japanese_is_cut_into_words_without_their_endings():
    plain, polite = ([word.text for word in words(f"バッチ内の平均を$x_i$で計算{end}。")] for end in ("する", "します"))
    assert plain == polite == ["バッチ", "内", "平均", "$x_i$", "計算"]


def disguised(code):
    first, *body = re.sub(r"\b(rows|middle|spread)\b", r"my_\1", code).splitlines()
    body[1:3] = body[2], "    unused = sorted(range(3))[0] + 1  # for later", body[1]
    return ast.unparse(ast.parse("\n".join([first, '    """My own words about it."""', *body])))


@pytest.mark.parametrize("others", [0, 3, 40])
@pytest.mark.parametrize(
    "name, source, copy, reason",
    [
        (EXERCISE, UNUSUAL, disguised(UNUSUAL), "pieces of unusual code"),
        (EXERCISE, UNUSUAL, UNUSUAL.replace("rows", "r"), "The same code, if names"),
        (EXERCISE, UNUSUAL, UNUSUAL.replace("copy()", "copy(").replace("    return", "\treturn"), "unusual code"),
        (EXERCISE, f"{USUAL}    # {COMMENT}", f"def f():\n    '''{COMMENT.upper()}.'''", COMMENT),
        (WRITTEN, prose(1), reworded(prose(1), 0), "% of the text has the same wording"),
        (WRITTEN, JAPANESE, JAPANESE.replace("混ざる", "混ざります").replace("本番", "実際"), "統計量が不安定"),
    ],
    ids=["rebuilt", "renamed", "does not parse", "comment", "reworded", "japanese"],
)
def test_a_disguised_copy_of_one_answer_is_listed_with_its_reason(course, others, name, source, copy, reason):
    students = honest(others) | {"ada": {name: source}, "ben": {name: copy}}
    assert alike(course, students) == [["ada", "ben"]]
    assert f"{NORM}, {name}:" in (text := printed(course, students))
    assert reason in text


@pytest.mark.parametrize("size, others", [(3, 0), (20, 2), (60, 100)])
@pytest.mark.parametrize("name", [WRITTEN, EXERCISE])
def test_a_ring_is_one_finding_however_common_its_text_has_become(course, size, others, name):
    def copy(number):
        return reworded(prose(1, 90), number, 12) if name == WRITTEN else UNUSUAL.replace("rows", f"rows{number}")

    ring = {f"ring{number:02}": {name: copy(number)} for number in range(size)}
    [finding] = find_similar(results_of(course, honest(others) | ring)).alike
    assert names([finding]) == [list(ring)]
    assert len(finding.pairs) == size - 1


def test_a_short_copy_from_a_known_ring_joins_it(course):
    part = {f"part{number}": {WRITTEN: prose(1, 25)} for number in range(6)}
    assert alike(course, part) == []
    assert alike(course, part | {"ada": {WRITTEN: prose(1)}, "ben": {WRITTEN: prose(1)}}) == [["ada", "ben", *part]]


@pytest.mark.parametrize("size", [2, 5, 60])
def test_short_answers_that_everybody_writes_alike_are_not_listed(course, size):
    ours = {name: re.sub(" *#.*", "", text) for name, text in solution_of(ATTENTION).items() if name != ITS_QUESTION}
    same = ours | {EXERCISE: f"{USUAL}    # take away the mean first", WRITTEN: "The future leaks, and so do others."}
    found = find_similar(results_of(course, {f"s{number}": same for number in range(size)}))
    assert (found.alike, found.pasted, found.compared) == ([], [], {ATTENTION: size, NORM: size})


@pytest.mark.parametrize("language", ["en", "ja"])
@pytest.mark.parametrize("lesson", [NORM, ATTENTION])
def test_quoting_this_lesson_or_an_earlier_one_is_not_listed(course, language, lesson):
    cells = Assignment(lesson, CATALOGUE.lessons[lesson]).current(language).cells
    quoted = {kind: "\n\n".join(c.source for c in cells[:12] if c.kind == kind) for kind in ("markdown", "code")}
    answers = {WRITTEN: quoted["markdown"], EXERCISE: quoted["code"]}
    found = find_similar(results_of(course, {"ada": answers, "ben": answers}))
    assert found.alike == found.pasted == []


@pytest.mark.parametrize("status", ["unanswered", "unreadable", "error"])
def test_what_the_grader_wrote_is_not_compared(course, status):
    answers = {WRITTEN: Score(WRITTEN, status, message=prose(1), written=True)}
    assert alike(course, {"ada": answers, "ben": answers}) == []


@pytest.mark.parametrize("language", ["en", "ja"])
@pytest.mark.parametrize("lesson, kept", [(NORM, [WRITTEN]), ("12_mini_gpt", ["next_token_probs", "CachedGPT"])])
def test_those_who_pasted_are_listed_one_by_one_even_if_most_did(course, language, lesson, kept):
    pasted = {name: solution_of(lesson, language)[name].rpartition("\n\n-")[0] for name in kept if name == WRITTEN}
    pasted = pasted or {name: solution_of(lesson, language)[name] for name in kept}
    found = find_similar(results_of(course, honest(2) | {f"s{number}": pasted for number in range(9)}))
    assert names(found.pasted) == [[f"s{number}"] for number in range(9)]
    assert found.alike == []


def test_a_rare_mistake_tips_the_balance_and_a_common_one_does_not(course):
    def wrong(mistake):
        return {EXERCISE: Score(EXERCISE, "failed", mistake, code=USUAL)}

    pair = {name: {WRITTEN: prose(1, 20)} | wrong("odd+usual") for name in ("ada", "ben")}
    others = {name: answers | wrong("usual") for name, answers in honest(20).items()}
    text = printed(course, others | pair)
    assert "1. ada and ben" in text and "The same mistake, odd, as in only 2 of 22 hand-ins." in text
    assert "mistake, usual" not in text
    assert alike(course, {name: answers | wrong("odd+usual") for name, answers in others.items()} | pair) == []
    many = wrong("+".join("abcdefgh")) | {WRITTEN: prose(1, 8)}
    assert alike(course, others | {"ada": many, "ben": many}) == []


def test_evidence_adds_up_over_lessons_but_what_recurs_counts_once(course):
    def pair(second):
        return dict.fromkeys(("ada", "ben"), {WRITTEN: prose(1, 21), ITS_QUESTION: prose(second, 21)})

    assert alike(course, pair(2)) == [["ada", "ben"]]
    assert find_similar(results_of(course, pair(2)), [NORM]).alike == []
    assert alike(course, pair(1)) == []


def test_the_heaviest_finding_comes_first(course):
    students = {name: {WRITTEN: prose(seed, 30 * seed)} for seed in (1, 3, 2) for name in (f"a{seed}", f"b{seed}")}
    assert alike(course, students) == [["a3", "b3"], ["a2", "b2"], ["a1", "b1"]]


def test_a_team_may_share_its_work_unless_the_policy_says_otherwise(course):
    roster = "name,group\nAda,Red\nBen,Red\nCy,Blue\nDi,Green\n"
    students = {name: {WRITTEN: prose(name in ("Ada", "Ben"))} for name in ("Ada", "Ben", "Cy", "Di")}
    found = find_similar(results_of(course, students, roster))
    assert (names(found.alike), found.allowed) == ([["Cy", "Di"]], 1)
    section = roster + "".join(f"Other{letter},Red\n" for letter in "abcdefgh")
    assert len(alike(course, students, section)) == 2
    set_policy(course, f"[groups]\n{NORM} = false\n")
    assert len(alike(course, students, roster)) == 2


def test_two_hand_ins_of_one_student_and_one_that_is_left_out_are_no_pair(course):
    students = dict.fromkeys(("Ada Byron", "1815"), {WRITTEN: prose(1)})
    assert len(alike(course, students)) == 1
    assert alike(course, students, "name,id\nAda Byron,1815\n") == []
    for whose in ("Ada Byron", ""):
        set_policy(course, f'[students]\n1815 = "{whose}"\n')
        assert alike(course, students) == []


def test_a_student_is_one_person_under_the_names_of_different_lessons(course):
    students = {"Ada Byron": {WRITTEN: prose(1, 21)}, "1815": {ITS_QUESTION: prose(2, 21)}}
    students["Ben"] = students["Ada Byron"] | students["1815"]
    assert alike(course, students, "name,id\nAda Byron,1815\nBen,7\n") == [["Ada Byron", "Ben"]]


def test_a_lesson_that_the_install_lacks_is_compared_without_its_kept_text(course):
    shutil.copytree(course / "editions" / NORM, course / "editions" / "60_gone")
    handed_out = Assignment(NORM, CATALOGUE.lessons[NORM]).current().cells[1].source
    for path in (course / "editions" / "60_gone").iterdir():
        path.write_text(path.read_text("utf-8").replace('"source": ["', f'"source": ["{prose(5)} '), "utf-8")
    texts = {"ada": prose(1), "ben": prose(1), "cy": f"{prose(5)} {handed_out}", "di": prose(5)}
    results = results_of(course, {name: {WRITTEN: text} for name, text in texts.items()})
    results.records = [replace(record, lesson="60_gone") for record in results.records]
    assert names((found := find_similar(results)).alike) == [["ada", "ben"]]
    assert "lacks the solutions of 60_gone" in (text := "\n".join(lines_of(found))) and "look pasted" not in text


def test_the_work_grows_with_the_class_and_not_with_its_square(course, monkeypatch):
    looked_at = []

    class Counting(matches.Index):
        def closest(self, keys, most):
            looked_at.extend(len(self._holders.get(key, ())) for key in keys)
            return super().closest(keys, most)

    monkeypatch.setattr(matches, "Index", Counting)
    counts = []
    for size in (100, 400):
        students = {f"s{number}": {WRITTEN: f"{prose(1, 6)} {prose(number + 2, 30)}"} for number in range(size)}
        assert alike(course, students) == []
        counts.append(sum(looked_at))
        looked_at.clear()
    assert 0 < counts[1] < 5 * counts[0]


def test_the_page_marks_what_is_shared_and_keeps_students_text_as_text(course, capsys):
    markup, name = f"<script>alert(1)</script> \x1b[2J\u202e {prose(1, 40)}", "<img src=x> \x1b[1m"
    students = {name: {WRITTEN: f"{markup} only mine", EXERCISE: f"# {markup}"}}
    students["b #1"] = {WRITTEN: f"just theirs {markup}", EXERCISE: f"# {markup}"}
    results, before = results_of(course, students), set(course.rglob("*"))
    page = BeautifulSoup(similarity_page(results), "html.parser")
    assert set(course.rglob("*")) == before
    assert not page.select("script, img") and "\u202e" not in page.text
    left, right = page.select(".sides .text")
    assert (left.text, right.text) == (visible(f"{markup} only mine"), visible(f"just theirs {markup}"))
    assert [mark.text for mark in left("mark")] == [mark.text for mark in right("mark")] == [visible(markup)[1:]]
    assert page.find("a", string="b #1")["href"] == f"feedback/b%20%231/{NORM}.html"
    linked = BeautifulSoup(similarity_page(results, link=lambda student: f'/"{student}'), "html.parser")
    assert linked.find("a", string="b #1")["href"] == '/"b #1'
    say(lines_of(find_similar(results)))
    assert "<img src=x>" in (text := capsys.readouterr().out) and "\x1b" not in text


def test_the_command_lists_graded_hand_ins_without_torch_and_changes_nothing(course):
    assert "no hand-ins" in printed(course, {})
    hand_in(course, "ada", **{WRITTEN: prose(1), EXERCISE: UNUSUAL})
    hand_in(course, "ben", **{WRITTEN: prose(2), EXERCISE: UNUSUAL.replace("rows", "r")})
    hand_in(course, "cy", **{WRITTEN: solution_of(NORM)[WRITTEN]})
    hand_in(course, "di", **{WRITTEN: prose(3)})
    grade(course)

    def files():
        return {path: path.read_bytes() for path in course.rglob("*") if path.is_file()}

    before = files()
    done = run("grader", "similar", "--course", course, "--lessons", "7", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert re.findall(r"(?m)^ 1\. (.*) \(", done.stdout) == ["ada and ben", "cy"] and " 2. " not in done.stdout
    assert "similarity.findings" in done.stderr and not re.search(r"(?m)\| +torch$", done.stderr)
    after = files()
    page = BeautifulSoup(after.pop(course / "similar.html"), "html.parser")
    assert after == before
    assert all((course / link["href"]).is_file() for link in page.select(".sides a")) and page.select(".sides a")
