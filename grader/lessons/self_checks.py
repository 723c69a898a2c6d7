"""The multiple-choice self-checks of the review lesson. They carry no points, so they only ever print."""

import unicodedata
from dataclasses import dataclass

from grader.language import N_, _

# What people type around a letter: "(b)", "b.", "「b」".
_AROUND = " \t\n()[].,:'\"‘’“”「」。、"


@dataclass(frozen=True)
class Replies:
    """The reply to each letter. For a wrong one: why it is tempting, and where to look."""

    right: str
    to: dict[str, str]


REPLIES = {
    1: Replies(
        "c",
        {
            "a": N_(
                "Tempting, because the outputs do differ row by row. Look at this question's heatmaps, and "
                "ask what a sum over the rows keeps."
            ),
            "b": N_(
                "Tempting, because several heads can follow several relations. Look in lesson 04 at what each "
                "head is given: does any of them get something that a single head lacks?"
            ),
            "c": N_(
                "An average does not care in which order its terms come, so no classifier on top of it can "
                "tell who bit whom."
            ),
            "d": N_(
                "Tempting, because training mends so much. Look at the shuffle in lesson 02: did it rely on "
                "the values of the weights?"
            ),
        },
    ),
    2: Replies(
        "b",
        {
            "a": N_(
                "Tempting, because the sum has 16 times as many terms. Look at the scaling experiment in "
                "lesson 02: is it the variance that follows the width, or the standard deviation?"
            ),
            "b": N_("The variance is 16 times as large, and the standard deviation is its root."),
            "c": N_(
                "Tempting, because positive and negative terms cancel, and the mean does stay 0. Look at this "
                "question's curve without scaling: would it move if the spread stayed the same?"
            ),
            "d": N_(
                "Tempting, because an average of more terms is steadier. Look at the score's formula in this "
                "question's recap: is it an average?"
            ),
        },
    ),
    3: Replies(
        "d",
        {
            "a": N_(
                "Tempting, because each head has projections of its own. Look at the last column of this "
                "question's table."
            ),
            "b": N_(
                "Tempting, because the heads do get narrower. Look at this question's diagram: does the split "
                "come before the projections or after them?"
            ),
            "c": N_(
                "Tempting, because the heads are joined side by side. Look at the two widths in this "
                "question's table as the number of heads grows."
            ),
            "d": N_("The weights have shape (B, H, T, T), so their number grows with H."),
        },
    ),
    4: Replies(
        "a",
        {
            "a": N_("This asks directly whether later tokens reach earlier positions, and it needs no training."),
            "b": N_(
                "Tempting, because held-out text exposes a model that has memorised its training text. Look "
                "at the 'whole window' bars in this question: they were measured on held-out text."
            ),
            "c": N_(
                "Tempting, because many bugs show as a loss that will not fall. Look at this question's "
                "training curves: which one would you have called healthy?"
            ),
            "d": N_(
                "Tempting, because shapes catch so many mistakes. Look at masks in lesson 02: does a mask "
                "change any shape?"
            ),
        },
    ),
    5: Replies(
        "c",
        {
            "a": N_(
                "Tempting, because that is the shape in the encoder's self-attention. Look at cross-attention "
                "in lesson 10: how many sequences go in?"
            ),
            "b": N_(
                "Tempting, because that is the shape in the decoder's self-attention. Look at the two axes of "
                "this question's heatmaps: are they the same sequence?"
            ),
            "c": N_("Each of the 4 decoder positions shares out a total weight of 1 among the 7 source words."),
            "d": N_(
                "Tempting, because the source comes first in a translation. Look at this question's recap: "
                "over which index do the weights sum to 1?"
            ),
        },
    ),
    6: Replies(
        "b",
        {
            "a": N_(
                "Tempting, because learned positions do have such a limit. Look at the FFN's weights in "
                "lesson 05: does the length appear in any shape?"
            ),
            "b": N_("The length is in none of its weights' shapes, and each row is computed as if it were alone."),
            "c": N_(
                "Tempting, because that happens in unmasked attention. Look at the FFN's heatmap in this "
                "question: which inputs move output 0?"
            ),
            "d": N_(
                "Tempting, because attention compares every pair of positions. Look at the FFN's formula in "
                "this question's recap: how often is it evaluated for 100 tokens?"
            ),
        },
    ),
    7: Replies(
        "d",
        {
            "a": N_(
                "Tempting, because BERT's classifiers read the first position. Look at the top row of each "
                "mask in this question's picture."
            ),
            "b": N_(
                "Tempting, because the middle is nearest to all the other words. Look at the middle row of "
                "the causal mask: does distance decide what it sees?"
            ),
            "c": N_(
                "Tempting, because each layer lets information travel a step further. Look at this question's "
                "experiment, which has three layers: did the last token reach the others under the causal "
                "mask?"
            ),
            "d": N_("Only the last row of the causal mask has nothing blocked."),
        },
    ),
}


def self_check(question: int, choice: object = "") -> None:
    """Say whether `choice` is the right letter for a question's self-check, and why."""
    print(_reply(question, choice))


def _reply(question: int, choice: object) -> str:
    if not isinstance(question, int) or question not in REPLIES:
        return _('The first argument is the number of the question, 1 to {count}: self_check(1, choice="a").').format(
            count=len(REPLIES)
        )
    replies = REPLIES[question]
    # NFKC turns the full-width letters of a Japanese keyboard into plain ones.
    letter = unicodedata.normalize("NFKC", choice).strip(_AROUND).lower() if isinstance(choice, str) else ""
    if letter not in replies.to:
        return _("Choose one: put a, b, c or d between the quotes, then run this cell again.")
    verdict = (
        _("✓ Yes, ({letter}).").format(letter=letter)
        if letter == replies.right
        else _("Not ({letter}).").format(letter=letter)
    )
    return f"{verdict} {_(replies.to[letter])}"
