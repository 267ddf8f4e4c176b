"""The page of `build --rules --report`."""

import pytest


@pytest.fixture
def page(run, tmp_path):
    def build(*arguments):
        done = run("build", *arguments, "-o", tmp_path / "m.onnx", "--report", tmp_path / "r.html")
        assert done.code == 0, done.err
        return (tmp_path / "r.html").read_text()

    return build


def test_the_rules_the_gaps_and_a_picture(page, braking):
    html = page("--rules", braking)
    assert "obeys 5 rules" in html and html.count("<img") == 1
    assert "<td>line 2</td><td>[30..50)</td><td>&lt;20</td><td>brake</td>" in html
    assert "<tr><td>50</td><td>40</td></tr>" in html.split("The gaps")[1]


def test_categories_dates_and_dead_rules(page, text_file):
    rules = text_file("r.csv", "day,road,y\n<2024-01-01,-,<b>\n<2023-01-01,wet,c\n-,-,d\n")
    html = page("--rules", rules, "--hit-policy", "first")
    assert "<td>never fires</td>" in html and "There is none." in html
    assert "<img" in html and "<b>" not in html


def test_rows_beside_rules_are_drawn_only_on_two_inputs(page, text_file):
    rows = text_file("d.csv", "a,b,c,y\n1,1,1,go\n2,5,0,stop\n9,1,3,stop\n")
    assert "<img" in page(rows, "--rules", text_file("r.csv", "a,c,y\n>8,>0,stop\n"))
    html = page(rows, "--rules", text_file("r.csv", "a,y\n>8,stop\n"))
    assert "<img" not in html and "each of the 3 rows" in html
