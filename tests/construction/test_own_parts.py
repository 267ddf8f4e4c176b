"""What is said of a user's own parts when no plane is found between them."""

import pytest

import constructor

LABELS = list("aabb")


@pytest.mark.parametrize("options", [{}, {"method": "paper"}, {"margin": 0.1}, {"scale": "none"}])
def test_hulls_that_only_rounding_joins_are_blamed_on_precision(options):
    X = [[3, -1], [3, 6.9999995], [3, 7], [4, 900]]
    with pytest.raises(constructor.InputError, match=r"precision of float32.*float64") as caught:
        constructor.build(X, LABELS, parts=LABELS, **options)
    assert "meet" not in str(caught.value)
    assert constructor.build(X, LABELS, parts=LABELS, dtype="float64", **options).certificate


def test_hulls_that_meet_are_said_to():
    with pytest.raises(constructor.InputError, match="meet, so no plane"):
        constructor.build([[3, -1], [3, 8], [3, 7], [4, 900]], LABELS, parts=LABELS)
