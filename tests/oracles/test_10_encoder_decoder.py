import csv
import io
import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from grader.errors import GraderError
from grader.lessons import grammar
from grader.lessons.pairs import TATOEBA, load_pairs
from grader.lessons.translation import BOS, EOS, PAD, UNK, Corpus, bleu, hold_out, split_text
from tests.support import solution

D, H, D_FF, LAYERS, PAD_ID = 12, 3, 20, 2, 4


def random_transformer():
    torch.manual_seed(0)
    model = solution("Transformer")(9, 11, D, H, D_FF, LAYERS, 10, PAD_ID).double().eval()
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.5)
    return model


def in_torch_layout(block, attentions):
    state = {name: value for name, value in block.state_dict().items() if name.startswith("norm")}
    for kind in ("weight", "bias"):
        state |= {f"linear{n}.{kind}": block.get_parameter(f"ffn.fc{n}.{kind}") for n in (1, 2)}
        for ours, theirs in attentions.items():
            state[f"{theirs}.in_proj_{kind}"] = torch.cat(
                [block.get_parameter(f"{ours}.{p}_proj.{kind}") for p in "qkv"]
            )
            state[f"{theirs}.out_proj.{kind}"] = block.get_parameter(f"{ours}.out_proj.{kind}")
    return state


def embedded(ids, table):
    angles = torch.arange(ids.shape[1])[:, None] / 10000 ** (torch.arange(0, D, 2) / D)
    return F.embedding(ids, table) * math.sqrt(D) + torch.stack([angles.sin(), angles.cos()], -1).flatten(1)


def test_transformer_matches_torch_decoder_on_torch_encoder():
    model = random_transformer()
    options = {"dropout": 0.0, "batch_first": True, "dtype": torch.float64}
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(D, H, D_FF, **options), LAYERS, None, False)
    decoder = nn.TransformerDecoder(nn.TransformerDecoderLayer(D, H, D_FF, **options), LAYERS)
    for ours, theirs in zip(model.encoder.layers, encoder.layers, strict=True):
        theirs.load_state_dict(in_torch_layout(ours, {"attn": "self_attn"}))
    for ours, theirs in zip(model.layers, decoder.layers, strict=True):
        theirs.load_state_dict(in_torch_layout(ours, {"self_attn": "self_attn", "cross_attn": "multihead_attn"}))

    src = torch.tensor([[0, 1, 4, 8, 2, 3, 5], [7, 6, 5, 4, 4, 4, 4]])
    tgt = torch.tensor([[1, 10, 0, 4, 4], [2, 4, 9, 3, 7]])
    memory = encoder(embedded(src, model.encoder.embed.weight), src_key_padding_mask=src == PAD_ID)
    hidden = decoder(
        embedded(tgt, model.embed.weight),
        memory,
        tgt_mask=torch.ones(5, 5, dtype=torch.bool).triu(1),
        tgt_key_padding_mask=tgt == PAD_ID,
        memory_key_padding_mask=src == PAD_ID,
    )
    # The position table is float32.
    torch.testing.assert_close(model(src, tgt), model.head(hidden), atol=1e-5, rtol=0)


def test_shift_by_hand():
    inputs, labels = solution("shift_targets")(torch.tensor([[BOS, 7, 8, EOS, PAD]]))
    assert (inputs.tolist(), labels.tolist()) == ([[BOS, 7, 8, EOS]], [[7, 8, EOS, PAD]])


def test_loss_matches_cross_entropy_and_the_example_by_hand():
    loss = solution("sequence_loss")
    torch.manual_seed(0)
    logits, labels = 50 * torch.randn(3, 8, 5), torch.randint(5, (3, 8))
    torch.testing.assert_close(loss(logits, labels, 2), F.cross_entropy(logits.mT, labels, ignore_index=2))
    probabilities = torch.tensor([[[0.25, 0.5, 0.25], [0.5, 0.25, 0.25], [0.01, 0.49, 0.5]]])
    assert loss(probabilities.log(), torch.tensor([[1, 2, 0]]), 0).item() == pytest.approx(1.04, abs=1e-3)


@pytest.mark.parametrize(
    ("limit", "expected"), [(5, [[BOS, 4, EOS, PAD], [BOS, 5, 6, EOS]]), (2, [[BOS, 4, EOS], [BOS, 5, 6]])]
)
def test_decoding_by_hand(limit, expected):
    def echo(src, tgt):
        return F.one_hot(src[:, : tgt.shape[1]], 7).float()

    src = torch.tensor([[4, EOS, 4, 4, 4], [5, 6, EOS, 5, 5]])
    assert solution("greedy_decode")(echo, src, BOS, EOS, PAD, limit).tolist() == expected


def test_grammar_agrees_with_reading_the_particles():
    pairs = grammar.sentences(2000)
    for japanese, english in pairs:
        *words, verb = grammar.split_words(japanese)
        roles, phrase = {}, ["the"]
        for word in words:
            if word in grammar.PARTICLES:
                roles[word], phrase = " ".join(phrase), ["the"]
            else:
                phrase.append(grammar.MEANINGS[word])
        tail = "".join(f" {word} {roles[p]}" for p, word in (("に", "to"), ("で", "in")) if p in roles)
        assert english == f"{roles['が']} {grammar.MEANINGS[verb]} {roles['を']}{tail}"
    train, test = hold_out(pairs, 300, by="target")
    assert len(test) == 300 and not {english for _, english in train} & {english for _, english in test}


def test_a_typed_sentence_may_have_spaces_and_punctuation():
    assert grammar.split_words(" 猫が、犬を　見せた。") == ["猫", "が", "犬", "を", "見せた"]


@pytest.mark.parametrize(
    ("sentence", "message"),
    [
        ("猫が象を見た", "never seen 「象」. Its words are: 猫"),
        ("猫は犬を見た", "「は」. Did you mean が"),
        ("猫が犬を追いかける", "「追いかける」. Did you mean 追いかけた"),
        ("。", "has 0 words"),
        ("猫が" * 7, "has 14 words"),
    ],
)
def test_a_sentence_outside_the_grammar_is_explained(sentence, message):
    with pytest.raises(GraderError, match=message):
        grammar.split_words(sentence)


def test_corpus_encodes_pads_and_decodes():
    corpus = Corpus([("猫です。", "It’s a cat."), ("はい", "Yes, Zoë!")], [])
    ids = corpus.target.encode(["Yes, it's a cat.", "A dog"])
    assert corpus.target.decode(ids) == ["yes, it's a cat.", "a <unk>"]
    assert ids[1, 2:].tolist() == [UNK, EOS, PAD, PAD, PAD, PAD]
    torch.manual_seed(0)
    uneven = Corpus([("猫です。", "Yes."), ("はい", "It’s a cat.")], [])
    assert {tuple(side.shape[1] for side in uneven.batch(1)) for _ in range(20)} == {(6, 4), (4, 6)}
    assert split_text("Tomは２０歳") == ["tom", "は", "20", "歳"]


def test_bleu_by_hand():
    # 4 of 5 words match, 3 of 4 pairs, 2 of 3 triples and 1 of 2 runs of four.
    assert bleu(["the cat saw the bird"], ["The cat saw the dog"]) == pytest.approx(100 * 0.2**0.25)


def test_tatoeba_is_small_and_its_split_shares_no_source():
    pairs = load_pairs()
    assert len(pairs) == TATOEBA.read_bytes().count(b"\n") - 1 > 20_000
    assert TATOEBA.stat().st_size <= 1_800_000
    # No source is there twice, so any split of the file as it is would do.
    train, test = hold_out([*pairs, *((source, "again") for source, _ in pairs)], 500)
    assert len(test) == 500 and not {source for source, _ in train} & {source for source, _ in test}


def test_repeats_of_a_source_stay_on_one_side():
    train, test = hold_out([(f"Word {n}{end}", "x") for n in range(20) for end in ("", "!")], 500)
    assert len(test) == 4 and len(train) == 32
    with pytest.raises(GraderError, match="at least 5 different"):
        hold_out([("a", "b")] * 9, 500)


JAPANESE = st.sampled_from(["猫です。", "はい、そうです。", "「こんにちは」", "犬", "1,000円です"])
ENGLISH = st.sampled_from(["A cat.", "Yes, it is.", '"Hello," he said.', "Wait; then go.", "It's 5, or 6; or 7"])


@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(
    pairs=st.lists(st.tuples(JAPANESE, ENGLISH), min_size=1, max_size=5),
    separator=st.sampled_from("\t,;"),
    top=st.sampled_from([[], [["Japanese", "English"]], [["My pairs"], [], ["日本語", "英語"]]]),
    gap=st.sampled_from([[], [[]], [["", ""]]]),
    tail=st.sampled_from([[], [""]]),
    newline=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_pairs_survive_a_spreadsheet(tmp_path_factory, pairs, separator, top, gap, tail, newline, quoting, encoding):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=newline, quoting=quoting)
    writer.writerows([*top, *(row for pair in pairs for row in ([*pair, *tail], *gap))])
    path = tmp_path_factory.getbasetemp() / "pairs.csv"
    path.write_bytes(text.getvalue().encode(encoding))
    assert load_pairs(path) == pairs


@pytest.mark.parametrize(
    "data",
    [
        '猫です。\t"A cat," I said.\n犬です。\tA dog.\n'.encode("cp932"),
        '1\t猫です。\t7\t"A cat," I said.\n2\t犬です。\t8\tA dog.'.encode(),
        ',ja,en\n0,猫です。,"""A cat,"" I said."\n1,犬です。, A dog.\n'.encode(),
        'sep=;\n# my notes\n猫です。;"""A cat,"" I said."\n犬です。;"A\ndog."\n'.encode(),
    ],
)
def test_other_layouts(tmp_path, data):
    (path := tmp_path / "pairs.txt").write_bytes(data)
    assert load_pairs(path) == [("猫です。", '"A cat," I said.'), ("犬です。", "A dog.")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("猫\tcat\n\n犬\n", "line 3: expected a sentence, a tab and its translation"),
        ("猫,cat\n,dog\n", "line 2: expected a sentence, a comma"),
        ("猫,cat\nはい,Yes, it is\n", "line 2: 3 columns"),
        ("\n猫 cat\n", "line 2: no tab, comma or semicolon"),
        ("猫;cat\n" + "犬" * 70 + ";dogs\n", "line 2: a sentence of 70 tokens"),
        ("source,target\n", "holds no sentence pairs"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, text, message):
    (path := tmp_path / "pairs.txt").write_text(text, encoding="utf-8")
    with pytest.raises(GraderError, match=message):
        load_pairs(path)
