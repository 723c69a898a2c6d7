"""From text to vectors: a tokenizer, one-hot vectors, their similarity, and the embedding table."""

from collections.abc import Iterator
from itertools import pairwise

from grader.contract import Case, Draw, Exercise, Trial, Violation, snapshot
from grader.language import _

_LOWER = "abcdefghijklmnopqrstuvwxyz"


def _text_case(draw: Draw, name: str, characters: str, edge: str = "") -> Case:
    """Return a text in which all the `characters` occur, some of them often, with `edge` at both ends."""
    known = [*characters, *edge]
    repeats = [draw.choice(characters) for _ in range(draw.size(3, 8))]
    text = edge + "".join(draw.shuffled([*characters, *repeats])) + edge
    # Neither the query nor the ids follow from the other, so a right round trip is not enough.
    query = edge + "".join(draw.shuffled([*characters[1:], characters[1]])) + edge
    ids = draw.shuffled([*range(len(known)), draw.choice(range(len(known)))])
    return Case(name, init={"text": text}, extra={"query": query, "ids": ids})


def tokenizer_cases(draw: Draw) -> Iterator[Case]:
    def some(pool: str, low: int, high: int) -> str:
        return "".join(draw.shuffled(pool)[: draw.size(low, high)])

    yield _text_case(draw, "small letters", some(_LOWER, 5, 8))
    letters = some(_LOWER, 3, 6)
    yield _text_case(draw, "capitals, digits and punctuation", letters + letters.upper() + some("0159.,!?'", 4, 7))
    yield _text_case(draw, "spaces and line breaks", some(_LOWER, 3, 6) + "\n", edge=" ")
    yield _text_case(draw, "other scripts", some("éñüßλж猫犬ねこ", 5, 8) + some(_LOWER, 2, 5) + "🙂")
    # A wrong vocabulary cannot crash here, so its size can name the mistake.
    sentence = f"{letters.title()} {letters} {letters[:3].upper()}.\n"
    yield Case("nothing to encode", init={"text": sentence}, extra={"query": "", "ids": []})


def run_tokenizer(trial: Trial) -> None:
    tokenizer = trial.construct()
    size = tokenizer.vocab_size
    if callable(size):
        raise Violation("vocab-size-is-a-method", _("`vocab_size` is a method. The task asks for a plain number."))
    trial.answer("#+")
    if tokenizer.vocab_size != size:
        raise Violation(
            "state-shared",
            _(
                "Making a second tokenizer changed the first. Is the vocabulary stored on `self`, or does it "
                "belong to the class or to a global variable?"
            ),
        )
    results = {"vocab_size": size}
    query, ids = trial.extra["query"], trial.extra["ids"]
    for again in ("", " in a second call"):
        results[f"encode({query!r}){again}"] = snapshot(trial.call(tokenizer.encode, text=query))
        results[f"decode({ids}){again}"] = snapshot(trial.call(tokenizer.decode, ids=list(ids)))
    # All or nothing: the part of a run before a crash would match no known mistake.
    for label, value in results.items():
        trial.record(label, value)


def ids_in_order(trial: Trial) -> None:
    """A probe, since the order of a set changes from run to run and so cannot be stored as a known mistake."""
    text = trial.init["text"]
    ids = trial.construct().encode(text)
    if len(ids) != len(text) or len(set(ids)) != len(set(text)):
        return
    for (a, i), (b, j) in pairwise(zip(text, ids, strict=True)):
        if (a < b) != (i < j):
            raise Violation(
                "ids-not-sorted",
                _(
                    "Your ids are not in the order of the characters: {a!r} has id {i} and {b!r} has id {j}. In "
                    "what order are the characters when you number them? A set has none."
                ).format(a=a, i=i, b=b, j=j),
            )


def _id_batches(draw: Draw) -> Iterator[tuple[str, list[int], int]]:
    """Yield a name, the shape of the ids, and the size of the vocabulary."""
    B, T, V = draw.sizes(3, low=3)
    yield "one sentence", [T + 4], V
    yield "a batch of sentences", [B, T], V
    yield "all axes equally long", [V, V], V
    yield "three axes", [2, B, T], V
    yield "a single token", [1, 1], V + 1


def one_hot_cases(draw: Draw) -> Iterator[Case]:
    for name, shape, V in _id_batches(draw):
        ids = draw.ids(*shape, high=V)
        ids.view(-1)[0], ids.view(-1)[-1] = 0, V - 1
        yield Case(name, {"ids": ids, "vocab_size": V})
    yield Case("the highest ids do not occur", {"ids": draw.ids(2, 3, high=4), "vocab_size": draw.size(6, 9)})


def cosine_cases(draw: Draw) -> Iterator[Case]:
    N, M, D = draw.sizes(3, low=3)
    for name, n, m in [
        ("rows of different lengths", N, M),
        ("as many rows in a as in b", N, N),
        ("all axes equally long", D, D),
        ("one row against several", 1, M),
        ("several rows against one", N, 1),
    ]:
        a, b = (draw.normal(rows, D) * draw.uniform(rows, 1, low=0.5, high=4) for rows in (n, m))
        yield Case(name, {"a": a, "b": b})
    # Rows shorter than 1 show a length that is clamped, or a generous constant added to it.
    yield Case("short rows", {"a": draw.normal(M, D + 3, std=0.2), "b": draw.normal(N, D + 3, std=0.2)})


def embedding_cases(draw: Draw) -> Iterator[Case]:
    options = [{}, {"scale": True}, {"scale": False}, {"scale": True}, {"scale": True}]
    for (name, shape, V), scale in zip(_id_batches(draw), options, strict=True):
        ids = draw.ids(*shape, high=V)
        ids.view(-1)[0], ids.view(-1)[-1] = 0, V - 1
        # 10 to 15 are not squares, whose root would survive rounding to an integer.
        D = V if name == "all axes equally long" else draw.size(10, 15)
        yield Case(name, {"ids": ids}, init={"vocab_size": V, "d_model": D, **scale})


EXERCISES = [
    Exercise("CharTokenizer", tokenizer_cases, points=2, driver=run_tokenizer, probes=(ids_in_order,)),
    Exercise("one_hot", one_hot_cases, points=2, banned=("one_hot",), picture="output"),
    Exercise("cosine_similarity", cosine_cases, points=2, banned=("cosine_similarity",), picture="output"),
    Exercise("TokenEmbedding", embedding_cases, points=3, banned=("torch.nn.Embedding", "embedding", "embedding_bag")),
]
