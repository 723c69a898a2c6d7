"""Building the built-in lessons, in every language."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from grader.authoring.build import update_notebooks, update_outline, update_references
from grader.authoring.translating.edition import update_edition
from grader.authoring.translating.translations import Translations
from grader.catalogue import Catalogue, Lesson
from grader.catalogue.loader import built_in_names
from grader.language import ENGLISH, LANGUAGES


def update_built_in(names: Sequence[str], write: bool, rerun: bool = False, notebooks: bool = True) -> Iterator[Path]:
    """Yield each generated file of these lessons that is stale, rewriting it if asked to."""
    lessons = map(Lesson.built_in, built_in_names())
    catalogue = Catalogue(lesson.with_stored_outline() for lesson in lessons if lesson.outline_path.is_file())
    for name in names:
        catalogue, outlines = update_outline(catalogue, Lesson.built_in(name), write)
        yield from outlines
        yield from update_references(catalogue, catalogue.lessons[name], write)
        yield from update_notebooks(catalogue.lessons[name], write, rerun) if notebooks else ()
    for language in (code for code in LANGUAGES if notebooks and code != ENGLISH):
        translations = Translations(catalogue, language)
        yield from translations.update(list(names), write)
        for name in names:
            yield from update_edition(translations, name, write, rerun)
