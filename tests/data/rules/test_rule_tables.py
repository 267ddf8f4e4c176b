"""Rules in spreadsheets and frames: their cells, and the roles of their columns."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import constructor
from constructor import InputError
from constructor.data.rules.feel import Dialect, Unreadable, parse_condition
from constructor.data.rules.load import read_rules

VALUES = [-7, -5, 0, 1, 2, 30, 50, 51]


@pytest.mark.parametrize(
    ("cell", "passing"),
    [
        *((cell, VALUES) for cell in ("-", "*", "", None)),
        *((cell, [30, 50]) for cell in ("30-50", "30 \u2013 50", "30..50", "30 to 50", "[30..50]")),
        *((cell, [50, 51]) for cell in ("≥ 50", ">=5e1", "50+", "not(<50)", "50, 51", "]30..51]")),
        *((cell, [2]) for cell in (2, 2.0, "=2", "]1..3[", "( 1 .. 2 ]", "1.5-2.5")),
        *((cell, VALUES[1:]) for cell in ("!= -7", "<>-7", "≠\u22127", "not(-7)")),
        ("-7--5", [-7, -5]),
        ("<0,>50", [-7, -5, 51]),
        ("0,1,2", [0, 1, 2]),
    ],
)
def test_what_a_cell_means(cell, passing):
    rules = {"x": pd.Series([cell, ">99"], dtype=object), "y": ["yes", "no"]}
    network = constructor.build(rules=rules, hit_policy="first")
    assert [x for x, y in zip(VALUES, network.predict(np.c_[VALUES]), strict=True) if y] == passing


@pytest.mark.parametrize(
    "cell",
    [
        *("x > 5", "<limit", "5 + 1", "max(1, 2)", "__import__('os')", "[1,5]", "[1..5", "50-30"),
        *("<1,000", "1,000", '"open', "1,,2", "high", "<1e99", ">2024-01-01", ">1 and <5", "null"),
    ],
)
def test_other_cells_are_refused_with_their_line_and_column(text_file, cell):
    path = text_file("r.tsv", "x\ty\n<0\ta\n" + '"' + cell.replace('"', '""') + '"\tb\n')
    with pytest.raises(InputError, match="line 3, column 'x'"):
        constructor.build(rules=path)


@settings(max_examples=300, deadline=None)
@given(
    st.lists(st.sampled_from([*'[]()<>=,."\\-+ 019e', "..", "not(", 'date("', "a"])), st.booleans()
)
def test_no_text_breaks_the_parser(pieces, strict):
    try:
        condition = parse_condition("".join(pieces), Dialect(strict))
    except Unreadable:
        return
    assert condition.items or condition.negated


def test_every_format_gives_the_same_rules(braking, tmp_path):
    frame = pd.read_csv(braking)
    frame.to_excel(tmp_path / "r.xlsx", index=False)
    frame.to_parquet(tmp_path / "r.parquet")
    frame.to_csv(tmp_path / "r.txt", sep=";", index=False, encoding="utf-16")
    frame.to_csv(tmp_path / "r.csv")
    sources = [frame, frame.to_dict("records"), *tmp_path.glob("r.*")]
    assert {read_rules(source).sha256 for source in sources} == {read_rules(braking).sha256}
    assert read_rules(frame.replace("<20", "< 20.0")).sha256 == read_rules(frame).sha256
    assert read_rules(frame.replace("<20", "<=20")).sha256 != read_rules(frame).sha256


def test_no_rule_is_taken_for_units_or_a_remark(text_file):
    lines = ["a,b,y", "[0..1],(1..2),x", *(f"{k},{k},y" for k in range(2, 9)), "", ",,total"]
    assert len(read_rules(text_file("r.csv", "\n".join(lines))).rules) == 9


def test_decimal_commas_are_never_guessed(text_file):
    path = text_file("r.csv", "x;y\n1,5;a\n7;b\n")
    with pytest.raises(InputError, match="a list or one number"):
        read_rules(path)
    assert constructor.build(rules=path, decimal="comma").predict([[1.5]]).tolist() == ["a"]
    assert constructor.build(rules=path, decimal="point").predict([[5]]).tolist() == ["a"]


def test_remarks_several_outputs_and_priorities(text_file):
    path = text_file("r.csv", "#,x,pay,risk,comment\n1,<9,yes,low,a + b\n2,<5,no,high,\n")
    options = {"rules": path, "label": "pay,risk", "hit_policy": "priority"}
    assert constructor.build(**options).predict([[1]]).tolist() == ["yes / low"]
    assert constructor.build(**options, priority="no / high").predict([[1]])[0] == "no / high"
    with pytest.raises(InputError, match="line 3, column 'comment': the rule has no output"):
        read_rules(path, label="comment")


def test_only_a_model_of_rules_takes_unknown_words():
    network = constructor.build(pd.DataFrame({"road": ["dry", "(other)"]}), [0, 1])
    with pytest.raises(InputError, match="not a category"):
        network.predict(pd.DataFrame({"road": ["snow"]}))
