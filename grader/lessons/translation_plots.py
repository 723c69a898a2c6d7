"""The diagram of the encoder-decoder, and where its cross-attention looks."""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch
from torch import Tensor

from grader.language import _
from grader.lessons.diagrams import arrow, box, canvas
from grader.lessons.grammar import NOUNS, gloss
from grader.lessons.style import GREY, INK, VERMILION, as_array, shown
from grader.lessons.tracing import weights_of
from grader.lessons.translation import Corpus


@shown
def encoder_decoder() -> Figure:
    """Draw the encoder above the decoder, with the memory that joins them."""
    figure, ax = canvas(12.4, 3.9, _("The encoder-decoder, with this lesson's parts lit"), inches_per_unit=0.85)
    top, bottom, width = 2.95, 1.0, 1.3
    encoder = [_("source\nids"), _("embedding\n+ positions"), _("self-\nattention"), _("feed-\nforward")]
    decoder = [
        _("target ids\nso far"),
        _("embedding\n+ positions"),
        _("masked self-\nattention"),
        _("cross-\nattention"),
    ]
    decoder += [_("feed-\nforward"), _("head"), _("next\ntoken")]
    places = [0.8 + 1.8 * index for index in range(len(decoder))]
    for y, labels in ((top, encoder), (bottom, decoder)):
        for index, (label, x) in enumerate(zip(labels, places, strict=False)):
            box(ax, x, y, label, width, lit=y == bottom and 2 <= index <= 5)
            if index:
                arrow(ax, (places[index - 1] + width / 2, y), (x - width / 2, y))
    for y, last, name, caption in (
        (top, 3, _("encoder block, N times"), top + 0.6),
        (bottom, 4, _("decoder block, N times"), bottom - 0.75),
    ):
        left, right = places[2] - 0.8, places[last] + 0.8
        frame = FancyBboxPatch((left, y - 0.5), right - left, 1, "round,pad=0", fill=False, edgecolor=GREY, ls="--")
        ax.add_patch(frame)
        ax.text((left + right) / 2, caption, name, ha="center", fontsize=9, color=INK)
    turn, middle = places[4] - 0.3, (top + bottom) / 2
    route = [(places[3] + width / 2, top), (turn, top), (turn, middle), (places[3], middle), (places[3], bottom + 0.35)]
    arrow(ax, *route, lit=True)
    ax.text(turn + 0.15, 2.45, _("memory (B, S, D):\nkeys and values"), va="center", fontsize=9, color=VERMILION)
    return figure


def cross_attention(model: Any, src: Tensor, inputs: Tensor) -> Tensor:
    """Run the model, and return its last block's cross-attention weights (B, T, S), averaged over the heads."""
    return weights_of([model.layers[-1].cross_attn], lambda: model(src, inputs))[-1].mean(dim=1)


def nouns_found(corpus: Corpus, weights: Tensor, src: Tensor, labels: Tensor) -> float:
    """Return the share of English nouns for which the Japanese noun gets the most weight."""
    hits = []
    for looked_at, written in zip(src.gather(1, weights.argmax(dim=-1)), labels, strict=True):
        words = zip(corpus.source.names(looked_at), corpus.target.names(written), strict=True)
        hits += [NOUNS.get(japanese) == english for japanese, english in words if english in NOUNS.values()]
    return sum(hits) / len(hits)


@shown
def attention_map(weights: Tensor, source: list[str], written: list[str]) -> Figure:
    """Draw weights (T, S), with each Japanese word above its meaning."""
    figure, ax = plt.subplots(figsize=(max(6, 2.4 + 0.66 * len(source)), max(3, 1.6 + 0.3 * len(written))))
    image = ax.imshow(as_array(weights), cmap="Blues", vmin=0, vmax=1, aspect="auto")
    ax.set_xticks(range(len(source)), source)
    ax.set_yticks(range(len(written)), written)
    meanings = ax.secondary_xaxis("bottom")
    meanings.set_xticks(range(len(source)), [gloss(word).replace(" ", "\n", 1) for word in source])
    meanings.tick_params(length=0, pad=22, labelsize=8, labelcolor=GREY)
    meanings.set_xlabel(_("source token (key)"))
    ax.set(title=_("Cross-attention, averaged over the heads"), ylabel=_("token being written"))
    ax.spines[:].set_visible(True)
    figure.colorbar(image, label=_("weight"))
    return figure
