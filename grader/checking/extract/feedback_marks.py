"""Telling returned feedback from the student's own text, in a notebook that is handed in again."""

# They stand in the text itself, because some editors drop a cell's id and metadata.
BEGIN, END = "<!-- grader feedback -->", "<!-- end of grader feedback -->"


def without_feedback(text: str) -> str:
    """Return what the student has written around the feedback, if the cell has any."""
    own, *pieces = text.split(BEGIN)
    if not pieces:
        return text
    return "".join([own, *(piece.partition(END)[2] if END in piece else piece for piece in pieces)]).strip()
