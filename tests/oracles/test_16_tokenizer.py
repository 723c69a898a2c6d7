"""Against the library `tokenizers`, with small vocabularies. tests/real_models has GPT-2's whole tokenizer."""

from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from grader.lessons import bpe
from grader.lessons.pairs import load_pairs
from grader.lessons.text import load_text
from tests import support

solution = cache(support.solution)
END = "<|endoftext|>"
# Characters of every width and kind, but none so new that two libraries' Unicode tables could differ.
SCRAPS = [*"aehtAT 01²\n\t\r\u3000\u00a0.,'_é猫がの🙂\u0301\0", "'s", "'ll", " the", "  ", END, "<|"]
TEXTS = st.lists(st.sampled_from(SCRAPS), max_size=30).map("".join)


def trained_by_the_library(text, n_merges):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=256 + n_merges, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([text], trainer)
    tokenizer.add_special_tokens([END])
    return tokenizer


@cache
def library():
    tokenizer = trained_by_the_library(load_text()[:30_000] + "\n".join(ja for ja, _ in load_pairs()[::100]), 400)
    return tokenizer, bpe.whole(tokenizer)


@settings(deadline=None)
@given(TEXTS)
def test_encoding_gives_the_librarys_ids_and_decodes_to_the_text(text):
    theirs, ours = library()
    ids = solution("bpe_encode")(text, ours.merges, ours.special)
    assert ours.renumber(ids) == theirs.encode(text).ids
    assert solution("bpe_decode")(ids, ours.merges, ours.special) == text


@settings(deadline=None)
@given(st.lists(st.integers(0, 656), max_size=12))
def test_any_ids_decode_as_in_the_library(ids):
    theirs, ours = library()
    expected = theirs.decode(ours.renumber(ids), skip_special_tokens=False)
    assert solution("bpe_decode")(ids, ours.merges, ours.special) == expected


def test_training_learns_the_librarys_merges():
    # The library also gives a tie to the smallest ids, but numbers white space after the letters. This text has none.
    text = ",".join(load_text()[:20_000].split())
    assert text.isascii()
    assert solution("train_bpe")(text, 200) == bpe.whole(trained_by_the_library(text, 200)).merges


def test_the_excerpt_gives_the_stored_ids_and_refuses_other_texts(capsys):
    gpt2 = bpe.excerpt()
    for text, ids in bpe.stored_ids().items():
        assert gpt2.covers(text) and gpt2.renumber(solution("bpe_encode")(text, gpt2.merges, gpt2.special)) == ids
    assert not gpt2.covers("zebra") and "whole tokenizer" in capsys.readouterr().out


@given(TEXTS)
def test_no_cut_loses_anything(text):
    assert "".join(bpe.split_text(text)) == "".join(bpe.split_special(text, [END, "<|"])) == text
    assert bpe.split_special(text, ["<|", END]).count(END) == text.count(END)


@pytest.mark.parametrize(
    "name, args, expected",
    [
        ("count_pairs", [{(1, 2, 1, 2): 3, (2, 2, 2): 5}], {(1, 2): 6, (2, 1): 3, (2, 2): 10}),
        ("merge_pair", [(1, 2, 2, 1, 1, 2), (1, 2), 9], (9, 2, 1, 9)),
        ("merge_pair", [(7, 7, 7), (7, 7), 9], (9, 7)),
        ("train_bpe", ["hug hug pug pun pun", 3], [(32, 112), (117, 103), (104, 257)]),
        ("bpe_decode", [[257, 32, 256, 300], [(116, 104), (256, 101)], {"<|end|>": 300}], "the th<|end|>"),
        ("apply_merges", [tuple(b"abcd"), {(98, 99): 256, (97, 98): 257, (256, 100): 258}], (97, 258)),
        ("bpe_encode", ["the the<|end|>", [(116, 104), (256, 101)], {"<|end|>": 300}], [257, 32, 257, 300]),
    ],
)
def test_the_examples_by_hand(name, args, expected):
    assert solution(name)(*args) == expected
