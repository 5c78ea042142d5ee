"""What the reader of lines with the same fields has learned never changes what it reads."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.formats.decoders import uniform_jsonl

VALUES = st.sampled_from(["a", "A", "", " a", "é", 'q"\n', "1", 1, 1.0, True, None, "x" * 101])
VALUES |= st.sampled_from([[], [1, "a"], {"b": 0.5, "c": None}])


def read(column, name="field"):
    block = "".join(json.dumps({name: value}) + "\n" for value in column).encode()
    return uniform_jsonl.columns(block).column(name)


@given(st.lists(st.lists(VALUES, min_size=1, max_size=3), max_size=8))
def test_each_block_reads_as_json_does_whatever_came_before(blocks):
    uniform_jsonl._reader.cache_clear()
    for column in blocks:
        assert repr(read(column)) == repr(column)


@pytest.mark.parametrize(("texts", "shared"), [(256, True), (257, False)])
def test_few_texts_are_made_only_once(texts, shared):
    column, name = [f"text {n}" for n in range(texts)], f"field {texts}"
    first, second, third = (read(column, name) for _ in range(3))
    assert first == second == third == column
    assert (second[0] is third[0]) == shared
