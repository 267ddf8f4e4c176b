"""Random tables, with an evaluator of their own that shares no code with the package."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

THRESHOLDS = (-1e7, -2.5, -0.1, 0, 0.1, 0.3, 1, 30, 50, 1e7)
COLOURS = ("blue", "green", "red")
LABELS = ("a", "b", "c")


def random_cell(rng, thresholds, dtype):
    """The text of a test on a number, and the test itself."""
    s, t = (float(x) for x in np.sort(rng.choice(thresholds, 2, replace=False)))
    a, b = dtype(s), dtype(t)
    cells = [
        *[("-", lambda x: x == x)] * 3,
        (f"<{t}", lambda x: x < b),
        (f"<= {t}", lambda x: x <= b),
        (f">{s}", lambda x: x > a),
        (f"≥{s}", lambda x: x >= a),
        (f"[{s}..{t})", lambda x: (a <= x) & (x < b)),
        (f"]{s}..{t}[", lambda x: (a < x) & (x < b)),
        (f"({s}..{t}]", lambda x: (a < x) & (x <= b)),
        (f"{s}-{t}", lambda x: (a <= x) & (x <= b)),
        (f"{s}", lambda x: x == a),
        (f"<{s}, >={t}", lambda x: (x < a) | (x >= b)),
        (f"not({s}, >{t})", lambda x: (x != a) & (x <= b)),
    ]
    return cells[rng.integers(len(cells))]


def random_colours(rng):
    codes = rng.choice(3, rng.integers(1, 3), replace=False)
    text = ", ".join(f'"{COLOURS[code]}"' for code in codes)
    cells = [
        ("", lambda x: x == x),
        (text, lambda x: np.isin(x, codes)),
        (f"not({text})", lambda x: ~np.isin(x, codes)),
    ]
    return cells[rng.integers(3)]


@dataclass
class RandomTable:
    """Three numbers, a colour and a flag. ``probes`` lie at each threshold and on either side."""

    frame: pd.DataFrame
    tests: list
    probes: np.ndarray
    domain = {"colour": COLOURS}  # noqa: RUF012

    def answers(self, X, policy="first"):
        """The label of each row, or None in a gap."""
        labels, found = self.frame["action"].tolist(), np.full(len(X), None)
        order = list(range(len(labels)))
        if policy == "priority":
            order.sort(key=lambda rule: labels.index(labels[rule]))
        for rule in reversed(order):
            hit = np.all([test(x) for test, x in zip(self.tests[rule], X.T, strict=True)], axis=0)
            found[hit] = labels[rule]
        return found


@pytest.fixture(scope="session")
def random_table():
    def make(seed, rules=12, thresholds=THRESHOLDS, dtype=np.float32, probes=4000):
        rng = np.random.default_rng(seed)
        flags = [("-", lambda x: x == x), ("true", lambda x: x == 1), ("FALSE", lambda x: x == 0)]
        rows = [
            [
                *(random_cell(rng, thresholds, dtype) for _ in range(3)),
                random_colours(rng),
                flags[1 if rule == 0 else rng.integers(3)],
            ]
            for rule in range(rules)
        ]
        texts = [[text for text, _ in row] for row in rows]
        frame = pd.DataFrame(texts, columns=["u", "v", "w", "colour", "flag"])
        frame["action"] = [*LABELS, *rng.choice(LABELS, rules - 3)]
        at = np.array(thresholds, dtype)
        values = [
            *at,
            *np.nextafter(at, -np.inf),
            *np.nextafter(at, np.inf),
            -3e9,
            3e9,
            1e-9,
            -1e-9,
        ]
        X = rng.choice(np.array(values, dtype), (probes, 5))
        X[:, 3], X[:, 4] = rng.integers(3, size=probes), rng.integers(2, size=probes)
        return RandomTable(frame, [[test for _, test in row] for row in rows], X)

    return make


@pytest.fixture(scope="session")
def answers():
    """``answers(file_bytes, X)``: the labels that onnxruntime gives, and None where not valid."""
    import json

    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1

    def run(content, X, dtype=np.float32):
        session = onnxruntime.InferenceSession(content, settings, ["CPUExecutionProvider"])
        classes = json.loads(session.get_modelmeta().custom_metadata_map["constructor"])["classes"]
        index, valid = session.run(["class_index", "valid"], {"X": np.array(X, dtype)})
        return np.where(valid, np.array(classes, object)[index], None)

    return run


@pytest.fixture
def write(tmp_path):
    """``write(name, text)``: the path of a new file."""

    def write_file(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write_file


@pytest.fixture
def braking(write):
    """A table with one gap: from 50 on, at a distance from 40 up to 60."""
    lines = ["speed,distance,action", "[30..50),<20,brake", ">=50,<40,brake", "<30,-,go"]
    return write("braking.csv", "\n".join([*lines, "[30..50),>=20,coast", ">=50,>=60,go"]))
