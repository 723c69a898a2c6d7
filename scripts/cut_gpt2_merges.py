"""Write the excerpt of GPT-2's tokenizer that lesson 16 ships. Needs the network, for 1.4 MB."""

import json

from grader.lessons import bpe, model_files

# The student's encoder is compared with the library's on these.
COMPARED = [
    "The cat sat on the mat.",
    "I'm sure they'll say it's unbelievably tokenizable!",
    "def f(x):\n    return x  # 1234567",
    "naïve café 🙂 猫が好き",
    "The end.<|endoftext|>Once upon a time",
]
# The lesson shows how these are cut.
SHOWN = [
    *(" strawberry", "strawberry", " Strawberry", " STRAWBERRY", " s t r a w b e r r y"),
    *(" 2019", " 2091", " 1000", " 10000", " 1234 + 8765"),
    *("I like cats", "I like "),
]


def excerpt() -> dict[str, object]:
    files = model_files.fetch(model_files.GPT2_TOKENIZER, download=True)
    stored = json.loads(files.tokenizer.to_str())
    added = [{"id": token["id"], "content": token["content"]} for token in stored["added_tokens"]]
    special = [token["content"] for token in added]
    pieces = sorted({piece for text in COMPARED + SHOWN for piece in bpe.pieces_of(text, special)})
    spelled = ["".join(bpe.BYTE_NAMES[byte] for byte in piece.encode()) for piece in pieces]
    # Not only the merges that a right encoder makes: a wrong one must be able to go astray.
    merges = [pair for pair in stored["model"]["merges"] if any("".join(pair) in piece for piece in spelled)]
    vocab = {name: stored["model"]["vocab"][name] for name in (*bpe.BYTE_NAMES, *map("".join, merges))}
    ids = {text: files.encode(text) for text in COMPARED}
    return {"ids": ids, "pieces": pieces, "added_tokens": added, "model": {"merges": merges, "vocab": vocab}}


if __name__ == "__main__":
    bpe.EXCERPT.write_text(json.dumps(excerpt(), ensure_ascii=False) + "\n", encoding="utf-8", newline="\n")
