"""A limit stops the reading, before the rest of the file is held or parsed."""

import gzip
import io
import tracemalloc

import pytest

from constructor.data import limits
from constructor.data.formats import streams
from constructor.data.load import load_dataset
from constructor.errors import InputError


def test_51_million_packed_rows_are_refused_in_little_memory(write):
    path = write(gzip.compress(b"1,0\n2,1\n" * 500_000) * 51)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="rows or more, and the limit is 50,000,000"):
            load_dataset(path)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("separator", [",", "\t", "  "])
def test_a_header_that_is_too_wide_is_refused_before_it_is_parsed(read, monkeypatch, separator):
    monkeypatch.delattr("constructor.data.sources.read_delimited")
    with pytest.raises(InputError, match="1,000,001 columns or more"):
        read("A title\n" + separator.join(["name"] * 1_000_001) + "\n")


@pytest.mark.parametrize(
    ("line", "limit", "what"),
    [
        (b"1,0\n", "MAX_ROWS", "rows"),
        (b"1;0\r", "MAX_ROWS", "rows"),
        (b"1 1:2\n", "MAX_ROWS", "rows"),
        (b"1,2,3,4,0\n", "MAX_TEXT_CELLS", "cells"),
        (b"1  2  3  0\n", "MAX_TEXT_CELLS", "cells"),
        (b"1,", "MAX_FEATURES", "columns"),
    ],
)
def test_standard_input_is_left_unread_past_a_limit(monkeypatch, line, limit, what):
    stream = io.BytesIO(line * 10_000)
    monkeypatch.setattr(streams, "_CHUNK", 100)
    monkeypatch.setattr(limits, limit, 500)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(stream))
    with pytest.raises(InputError, match=f"{what} or more"):
        load_dataset("-")
    assert stream.tell() < 4000


def test_a_table_at_the_limits_is_read(read, monkeypatch):
    monkeypatch.setattr(streams, "_CHUNK", 7)
    monkeypatch.setattr(limits, "MAX_ROWS", 2)
    monkeypatch.setattr(limits, "MAX_FEATURES", 4)
    for text in ("a,b,c,y\r\n1,2,3,0\r\n4,5,6,1\r\n", "a  b  c  y\n1  2  3  0\n4  5  6  1\n"):
        assert read(text).X.shape == (2, 3)


def test_sparse_rows_are_refused_before_they_swell(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TEXT_CELLS", 1000)
    monkeypatch.setattr(limits, "MAX_VALUES", 1000)
    head = "@relation r\n" + "@attribute a real\n" * 100 + "@data\n"
    for text in (head + "{}\n" * 20 + "broken\n", "1 100:1\n" * 20 + "1 broken\n"):
        with pytest.raises(InputError, match="too large"):
            read(text)
