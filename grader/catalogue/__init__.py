"""Which lessons there are. The engine is handed a `Catalogue`, and knows no lesson of its own. Torch is not needed."""

from grader.catalogue.contents import Catalogue
from grader.catalogue.lesson import Lesson, Listing, Outline

__all__ = ["Catalogue", "Lesson", "Listing", "Outline"]
