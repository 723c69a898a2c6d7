"""The two formats that are read from outside: saved notebooks, and packed observations."""

import json
from contextlib import suppress

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from grader.checking.extract.notebook_file import MAX_CELLS, Cell, NotANotebook, parse_cells
from grader.checking.observe.observation import CaseRun
from grader.checking.observe.packing import pack, unpack
from grader.contract.plain import Opaque

KEYS = st.sampled_from(["cells", "source", "cell_type", "metadata", "nbgrader", "grade_id", "id", "tensor", "list"])
DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)


def saved(source):
    return json.dumps({"cells": [{"cell_type": "code", "source": source, "id": "a"}]}, indent=1, ensure_ascii=False)


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\r")), st.data())
def test_every_way_of_saving_gives_the_same_cells(source, data):
    written = source.replace("\n", data.draw(st.sampled_from(["\n", "\r\n"])))
    text = saved(data.draw(st.sampled_from([written, written.splitlines(keepends=True)])))
    encoding = data.draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"]))
    assert parse_cells(text.replace("\n", "\r\n").encode(encoding), "x") == [Cell("code", source, "a")]


@pytest.mark.parametrize("source, encoding", [("# 正規化の表", "cp932"), ("# Müller’s café", "cp1252")])
def test_legacy_encodings(source, encoding):
    assert parse_cells(saved(source).encode(encoding), "x")[0].source == source


CELLS = st.lists(st.fixed_dictionaries({"source": DATA}), min_size=1, max_size=3)


@given(st.binary() | (DATA | CELLS).map(lambda cells: json.dumps({"cells": cells}).encode()))
def test_any_bytes_give_cells_or_a_cause(data):
    try:
        assert all(isinstance(cell.source, str) for cell in parse_cells(data, "x"))
    except NotANotebook as error:
        assert error.cause and "\n" not in str(error)


@pytest.mark.parametrize(
    "data, cause",
    [
        (b" \n", "empty"),
        (saved("x").encode()[:-9], "cut short"),
        (b"%PDF-1.7", "PDF"),
        (b"\xef\xbb\xbf<!DOCTYPE html>", "HTML"),
        (b'{"a": 1}', "no cells"),
        (b"[" * 100_000, "nested hundreds deep"),
        (b"x = 1", "not in the .ipynb format"),
        (json.dumps({"cells": [{}] * (MAX_CELLS + 1)}).encode(), "over 2,000 cells"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_cause_is_named(data, cause):
    with pytest.raises(NotANotebook, match=cause):
        parse_cells(data, "x")


@given(DATA)
def test_packing_keeps_plain_data(value):
    assert unpack(pack((value, Opaque("a set")))) == (value, Opaque("a set"))


@pytest.mark.parametrize("dtype", [torch.bool, torch.int64, torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_packing_keeps_tensors_and_arrays_apart(dtype, shape):
    tensor = (3 * torch.rand(shape)).to(dtype).t()
    same, again, array = unpack(pack([tensor, tensor, np.arange(3.0)]))
    torch.testing.assert_close([same, again], [tensor, tensor], rtol=0, atol=0)
    assert isinstance(array, np.ndarray) and array.tolist() == [0, 1, 2]


@given(st.data())
def test_a_damaged_observation_is_refused_or_still_a_run(data):
    plain = vars(CaseRun("float32", {"output": torch.ones(2)}))
    packed = bytearray(pack(plain))
    packed[data.draw(st.integers(0, len(packed) - 1))] = data.draw(st.integers(0, 255))
    # Hardly any changed byte gets past `unpack`. A changed field always does.
    for damaged in (bytes(packed), pack(plain | {data.draw(st.sampled_from(list(plain))): data.draw(DATA)})):
        with suppress(ValueError):
            run = CaseRun.from_plain(unpack(damaged))
            assert list(map(type, vars(run).values())) == list(map(type, plain.values()))
