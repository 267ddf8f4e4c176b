"""Programs and pickles of a released version keep working."""

import importlib
import pickle
import pickletools
from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_iris

import constructor
from constructor import _moved

XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], ["even", "odd", "odd", "even"]


@pytest.mark.parametrize("old", _moved.MODULES)
def test_a_released_module_gives_the_names_of_its_successors(old):
    module = importlib.import_module(f"constructor.{old}")
    for new in _moved.MODULES[old].split():
        for name, value in vars(importlib.import_module(f"constructor.{new}")).items():
            if getattr(value, "__module__", None) == f"constructor.{new}":
                assert getattr(module, name) is value
    assert not hasattr(module, "no_such_name")


def test_renamed_names_are_found():
    from constructor.report.regions_view import plan_of
    from constructor.training.plan import Plan

    assert Plan(seeds=2).seeds == 2 and plan_of.__name__ == "region_map"
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("constructor.network.no_such_module")


def test_the_released_pickle_opens_whole(shared_data):
    estimator = pickle.loads((shared_data.parent / "released" / "estimator.pickle").read_bytes())
    X, y = load_iris(return_X_y=True, as_frame=True)
    for one in (estimator, pickle.loads(pickle.dumps(estimator))):
        assert np.array_equal(one.predict(X), y)
        assert one.certificate_.claims == {"exact": True, "float32": True}
        assert one.certificate_ == one.network_.certificate
        assert constructor.verify(one.network_, X, y).proved
    assert estimator.network_.cells.hidden == estimator.network_.hidden


def test_a_new_pickle_names_no_inner_module():
    estimator = constructor.ConstructedClassifier(margin=0.1).fit(*XOR)
    content = pickle.dumps(estimator)
    texts = {text for _, text, _ in pickletools.genops(content) if isinstance(text, str)}
    assert {x for x in texts if x.startswith("constructor")} == {
        "constructor",
        "constructor.estimator",
    }
    opened = pickle.loads(content)
    assert opened.certificate_ == estimator.certificate_
    assert opened.network_.to_onnx() == estimator.network_.to_onnx()


def test_a_network_without_a_file_is_pickled_too():
    network = constructor.build(*XOR, activation="elu", dtype="float64")
    opened = pickle.loads(pickle.dumps(network))
    assert opened.certificate == network.certificate
    assert opened.predict(XOR[0]).tolist() == XOR[1]


def test_a_certificate_takes_its_released_arguments():
    certificate = constructor.Certificate(9, "float32", True, False, (4,), (), None, "w", "d", ())
    assert certificate.claims == {"exact": True, "float32": False}
    assert certificate.failed_rows == (4,) and not certificate
    assert [claim.outcome.status for claim in certificate.findings] == ["proved", "undecided"]
    assert replace(certificate, floating=True, failed_rows=()).proved
    refuted = replace(certificate, exact=False, wrong_rows=(4,))
    assert [claim.outcome.status for claim in refuted.findings] == ["refuted", "refuted"]
