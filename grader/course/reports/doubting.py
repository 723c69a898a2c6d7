"""Finding what makes each grade uncertain, from the stored hand-ins, marks, lists and policy."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta

from grader.course.lms.names import BLACKBOARD, BRIGHTSPACE, CANVAS, MOODLE
from grader.course.lms.times import read_time
from grader.course.reports.class_results import ClassResults
from grader.course.reports.late import Timing, in_utc, penalty
from grader.course.store.doubts import KINDS, Doubt, read_unplaced
from grader.course.store.folder import Course, aside_name
from grader.course.store.history import Version
from grader.course.store.records import Record


def open_doubts(results: ClassResults, timings: Mapping[tuple[str, str], Timing]) -> list[Doubt]:
    found = [doubt for matching in results.matching.values() for doubt in matching.doubts]
    for record in results.records:
        # A hand-in that was said to be nobody's gives no grade.
        if results.stated.get(record.key, True):
            found += [*_of_reading(results, record), *record.mark_doubts, *_of_answers(record)]
            found += [
                *_of_versions(results, record, timings[record.key]),
                *_of_time(results, record, timings[record.key]),
            ]
    found += _of_unplaced(results)
    unsettled = {doubt.id: doubt for doubt in found if doubt.id not in results.decisions.accepted}
    return sorted(unsettled.values(), key=lambda d: (list(KINDS).index(d.kind), d.lesson, d.student, d.says))


def other_files(course: Course, record: Record) -> dict[str, Version]:
    """Return the files that could count in place of this one, by where the course keeps them."""
    others = [version for version in record.history.versions if version.digest != record.history.counting]
    kept = {aside_name(*record.key, version.digest): version for version in others}
    return {name: version for name, version in kept.items() if (course.root / name).exists()}


def _of_reading(results: ClassResults, record: Record) -> Iterator[Doubt]:
    counting = record.history.counting
    if failure := record.failure:
        says = f"{record.arrival.file} was not graded: {failure.message}"
        yield Doubt("unreadable", *record.key, says, says)
    if later := record.later:
        says = f"{later.arrival.file} came later and was not graded, so the earlier hand-in counts: {later.cause}"
        if later.digest == counting:
            says = f"{later.arrival.file} could not be graded again, so its earlier scores count: {later.cause}"
        yield Doubt("unreadable", *record.key, says, f"{counting} {says} {later.arrival.order}")
    for concern in record.arrival.concerns:
        if concern.kind != "file" or not _was_chosen(results, record):
            choices = tuple(other_files(results.course, record))
            yield Doubt(
                concern.kind, *record.key, concern.says, counting + (concern.about or concern.says), "", choices
            )


def _was_chosen(results: ClassResults, record: Record) -> bool:
    """Say whether a person picked the file that counts, from all that there are now."""
    decision = results.decisions.latest(*record.key, "file")
    known = {version.digest for version in record.history.versions}
    return bool(decision and decision.facts["chosen"] == record.history.counting and known <= {*decision.facts["of"]})


def _of_answers(record: Record) -> Iterator[Doubt]:
    # Points that a person gave answer the question.
    decided = {score.name for score in record.scores if score.manual is not None or not score.max_points}
    for concern in record.concerns:
        if concern.about not in decided:
            answer = record.history.answers.get(concern.about)
            evidence = f"{concern.says} {answer and (answer.text, answer.found)}"
            yield Doubt(concern.kind, *record.key, concern.says, evidence, concern.about)


def _of_versions(results: ClassResults, record: Record, timing: Timing) -> Iterator[Doubt]:
    history = record.history
    counted = [version for version in history.versions if version.done is not None]
    if not history.answers or _was_chosen(results, record):
        return
    coded = {score.name: score.max_points for score in record.scores if not score.written}
    now = {score.name for score in record.scores if score.found in ("passed", "manual")}

    def points(done: set[str], late_by: timedelta | None) -> float:
        earned = sum(coded.get(name, 0) for name in done)
        return earned - penalty(results.course.policy.late, earned, late_by or timedelta())

    def points_of(version: Version) -> float:
        time = version.arrival.time
        late_by = in_utc(results, time) - timing.due if time and timing.due else None
        return points({*(version.done or ())}, record.late_by if version.digest == history.counting else late_by)

    best, written = max(counted, key=points_of), {s.name for s in record.scores if s.written and s.max_points}
    vanished = sorted({name for version in counted for name in version.done or ()} & written - now)
    was, left = points_of(best), points(now, record.late_by)
    if left < was - 1e-9 or vanished:
        lost = [name for name in best.done or () if coded.get(name) and name not in now]
        when = "in an earlier run on the same file" if best.digest == history.counting else "before"
        why = f"{', '.join(lost)} passed {when}, and not now" if lost else "the later hand-in is late"
        fell = [f"the points for code fell from {was:g} to {left:g}: {why}"] * (left < was - 1e-9)
        fell += [f"the written answer {name} is gone" for name in vanished]
        choices = tuple(other_files(results.course, record))
        yield Doubt("fell", *record.key, "; ".join(fell), f"{history.counting} {sorted(now)} {lost}", "", choices)
    elif counted[-1].digest != history.counting and counted[-1].arrival.source != record.arrival.source:
        source = counted[-1].arrival.source
        says = f"an earlier {record.arrival.file} counts again, though a file from {source} had replaced it"
        choices = tuple(other_files(results.course, record))
        yield Doubt("file", *record.key, says, history.counting + counted[-1].digest, "", choices)


def _of_time(results: ClassResults, record: Record, timing: Timing) -> Iterator[Doubt]:
    arrival, row, evidence = record.arrival, timing.row, record.history.counting
    seen = in_utc(results, arrival.seen) if arrival.seen else None
    if record.failure or timing.stated:
        return
    # In a course without a zone, Moodle's times could be off by most of a day.
    slack = timedelta(hours=14 * (results.course.policy.time_zone is UTC))
    by_moodle = timing.arrived if row and read_time(row.handed_in) else None
    if row and by_moodle and seen and seen + slack < by_moodle < in_utc(results, datetime.now(UTC)):
        says = f"Moodle has a hand-in of {row.handed_in}, later than the file that was graded: download it"
        yield Doubt("file", *record.key, says, evidence + row.handed_in)
    if not results.course.policy.late.costs_points or (record.late_by is not None and timing.extended):
        return
    is_late = arrival.late or (row and row.late)
    if record.late_by is not None:
        if row and row.extended and record.penalty:
            says = "it loses points as late, but Moodle has an extension: put that under [extensions] in policy.toml"
            yield Doubt("time", *record.key, says, f"{evidence} extension")
        elif is_late and record.late_by <= timedelta():
            says = (
                f"{MOODLE if row else arrival.lms} calls it late, but by the policy's due date and zone it is on time"
            )
            yield Doubt("time", *record.key, says, f"{evidence} on time")
    elif is_late:
        lacking = "its time is not known" if timing.due else f"policy.toml has no due date for {record.lesson}"
        yield Doubt("time", *record.key, f"{MOODLE if row else arrival.lms} calls it late, and {lacking}", evidence)
    elif timing.due and (row or arrival.lms in (BLACKBOARD, BRIGHTSPACE)):
        yield Doubt(
            "time", *record.key, f"its time cannot be read from {row.handed_in if row else arrival.file!r}", evidence
        )
    elif timing.due and seen and arrival.follows and seen > timing.due and arrival.lms != CANVAS:
        says = "it came in a later download, after the due date, and its time is not known"
        yield Doubt("time", *record.key, says, evidence)


def _of_unplaced(results: ClassResults) -> Iterator[Doubt]:
    present = {record.key for record in results.records}
    for file in read_unplaced(results.course.root):
        if not file.lessons or any((file.student, lesson) not in present for lesson in file.lessons):
            says = f"{file.file} was not graded, and it is not known which lesson it is for: {file.cause}"
            yield Doubt("unreadable", file.student, "", says, says)
