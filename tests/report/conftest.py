from html.parser import HTMLParser

import pytest


class Page(HTMLParser):
    """A page as a browser would parse it: its tags, its visible text and its scripts."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.pieces, self.scripts, self.inside = [], [], [], None
        self.feed(path.read_text("utf-8"))
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        self.inside = tag

    def handle_endtag(self, tag):
        self.inside = None

    def handle_data(self, data):
        if self.inside != "style":
            (self.scripts if self.inside == "script" else self.pieces).append(data)

    def count(self, tag):
        return sum(name == tag for name, _ in self.tags)


@pytest.fixture
def read_page():
    return Page


@pytest.fixture
def awkward_labels():
    return ["</script><b>x", "$\\nope{$", "_hidden", "--><i>", "猫\x07"]


@pytest.fixture
def awkward_table(tmp_path, awkward_labels):
    """Labels and column names that HTML, SVG or matplotlib would read as markup."""
    path = tmp_path / "<u>.csv"
    rows = [f"{i % 7},{i * 3 % 11},{i * 5 % 13},{awkward_labels[i % 5]}" for i in range(25)]
    path.write_text("\n".join(["$a^$,<em>b,c&amp;,label", *rows]), "utf-8")
    return path
