"""What follows the logits decides what a network's answer is."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch import nn

import constructor
from constructor.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


class Written(nn.Module):
    """``forward(same, x)``, where ``same`` is a Linear layer that passes its input on."""

    def __init__(self, width, forward):
        super().__init__()
        self.same, self.function = nn.Linear(width, width).requires_grad_(False), forward
        self.same.weight.data, self.same.bias.data = torch.eye(width), torch.zeros(width)

    def forward(self, x):
        return self.function(self.same, x)


def export(module, path):
    example = (torch.zeros(1, module.same.in_features),)
    torch.onnx.export(
        module, example, path, dynamo=False, input_names=["x"], dynamic_axes={"x": {0: "N"}}
    )
    return path


def output(model, X):
    if isinstance(model, nn.Module):
        return model(torch.tensor(X)).numpy()
    content = model.to_onnx() if hasattr(model, "to_onnx") else model
    return onnxruntime.InferenceSession(content).run(None, {"x": X})[0]


@pytest.mark.parametrize(
    "forward",
    [
        lambda same, x: same(x).sigmoid().clamp(0.1, 0.9),
        lambda same, x: nn.functional.hardsigmoid(same(x)),
        lambda same, x: (same(x).sigmoid() + same(x).sigmoid()) / 2,
    ],
)
def test_a_lone_probability_is_not_taken_for_a_logit(forward, tmp_path):
    module = Written(1, forward)
    for model in (module, export(module, tmp_path / "m.onnx")):
        for call in (constructor.verify, constructor.patch):
            with pytest.raises(InputError):
                call(model, [[-2.8], [-2.5]], [1, 0 if call is constructor.patch else 1])


def test_probabilities_that_were_worked_on_are_not_patched_as_logits(tmp_path):
    path = export(Written(2, lambda same, x: same(x).softmax(1).clamp(1e-7)), tmp_path / "m.onnx")
    with pytest.raises(InputError, match="probabilities"):
        constructor.patch(path, [[1, 0]], [1])


def test_a_tied_row_keeps_the_answer_that_the_output_gave(tmp_path):
    rows = np.array([[0, 1e-9], [2, 1], [1, 1]], "f4")
    module = Written(2, lambda same, x: same(x).softmax(1).argmax(1))
    last = onnx.load(export(Written(2, lambda same, x: same(x).argmax(1)), tmp_path / "last.onnx"))
    next(a for a in last.graph.node[-1].attribute if a.name == "select_last_index").i = 1
    onnx.save(last, tmp_path / "last.onnx")
    soft = Written(2, lambda same, x: same(x).softmax(1))
    for model, expected in (
        (export(module, tmp_path / "m.onnx"), [0, 0, 0]),
        (tmp_path / "last.onnx", [1, 0, 1]),
        (soft, [0, 0, 0]),
    ):
        for each in (model, constructor.patch(model, [[5, 1]], [1], preserve=rows)):
            found = output(each, rows)
            assert (found if found.ndim == 1 else found.argmax(axis=1)).tolist() == expected


def test_a_step_after_the_last_layer_is_not_left_out_of_the_head():
    module = Written(2, lambda same, x: same(x).clamp(-5, 5))
    with pytest.raises(InputError, match="after its last Linear"):
        constructor.patch(module, [[4.9, 9]], [1], scope="head", tolerance=0.5)
    with pytest.raises(InputError, match="proved whole"):
        constructor.patch(module, [[1, 0]], [1], tolerance=0.5)


def test_the_head_of_a_patched_module_is_verified_again():
    X = np.array([[1, 2], [3, -1]], "f4")
    patched = constructor.patch(Written(2, lambda same, x: same(x.sin())), X, [1, 1])
    assert [constructor.verify(patched, X, y).verdict for y in ([1, 1], [1, 0])] == [
        "head only",
        "not proved",
    ]


def test_a_module_that_overwrites_its_input_is_patched():
    X = np.array([[1, 2], [3, -1]], "f4")
    patched = constructor.patch(Written(2, lambda same, x: same(x.sub_(1))), X, [0, 1])
    assert patched.certificate and output(patched, X).argmax(axis=1).tolist() == [0, 1]


def test_the_bounds_for_steps_prove_no_row_that_an_ending_or_a_scaling_loses():
    def chain(*, before=(), after=()):
        layers = [Written(2, None).same for _ in range(3)]
        steps = *before, layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2], *after
        return nn.Sequential(*steps)

    close = [[1, 1 + 2.0**-23]]
    assert constructor.verify(chain(), close, [1]).floating
    assert not constructor.verify(chain(after=[nn.Softmax(1)]), close, [1]).floating
    assert not constructor.verify(chain(after=[nn.Sigmoid()]), [[20, 30]], [1]).floating
    divided = Written(2, lambda same, x: (x + 1) / 3)
    assert not constructor.verify(chain(before=[divided]), close, [1]).floating


def test_rows_are_not_reshaped_where_the_module_takes_them_as_given():
    module = Written(2, lambda same, x: nn.functional.gelu(same(x)).softmax(1))
    for call in (constructor.verify, constructor.patch):
        with pytest.raises(InputError):
            call(module, np.array([[[0, 1]], [[0, 3]]], "f4"), [1, 1])


def test_a_backbone_that_mixes_rows_is_not_patched(tmp_path):
    module = Written(2, lambda same, x: same(x - x.mean(0)))
    for model in (module, export(module, tmp_path / "m.onnx")):
        with pytest.raises(InputError, match="depends on other rows"):
            constructor.patch(model, [[1, 2], [3, -1]], [0, 1])


def test_a_preserved_row_keeps_the_answer_of_a_step_that_the_probe_did_not_show():
    module = Written(2, lambda same, x: same(x).relu())
    rows = np.array([[-1e-3, -1e-4], [1, 2]], "f4")
    patched = constructor.patch(module, [[5, 1]], [1], preserve=rows)
    for each in (module, patched):
        assert output(each, rows).argmax(axis=1).tolist() == [0, 1]


@pytest.mark.parametrize("squash", [torch.sigmoid, nn.Softmax(1)])
def test_a_weighted_mean_of_probabilities_is_not_taken_for_a_logit(squash, tmp_path):
    shares = torch.tensor([[0.3], [0.7]])
    module = Written(2, lambda same, x: squash(same(nn.functional.gelu(x))) @ shares)
    for call in (constructor.verify, constructor.patch):
        with pytest.raises(InputError):
            call(export(module, tmp_path / "m.onnx"), [[1, -1]], [1])


def test_clipped_sigmoids_are_not_patched_past_1(tmp_path):
    module = Written(2, lambda same, x: same(x).sigmoid().clamp(1e-7, 1 - 1e-7))
    with pytest.raises(InputError, match="probabilities"):
        constructor.patch(export(module, tmp_path / "m.onnx"), [[3, -1]], [1])


def test_a_module_that_asks_whether_it_is_training_is_verified_only_in_eval_mode():
    class Skipping(Written):
        def forward(self, x):
            x = nn.functional.gelu(x)
            return self.same(x if self.training and generator.random() > 0.99 else -x)

    generator, module = np.random.default_rng(0), Skipping(2, None)
    with pytest.raises(InputError, match=r"eval\(\)"):
        constructor.verify(module, [[2, 1]], [1])
    assert constructor.verify(module.eval(), [[2, 1]], [1]).proved


def test_a_head_is_patched_behind_scaled_logits():
    X = np.array([[1, 2], [3, -1]], "f4")
    patched = constructor.patch(Written(2, lambda same, x: same(x.sin()) * 2), X, [0, 1])
    assert output(patched, X).argmax(axis=1).tolist() == [0, 1]


def test_a_chain_that_draws_from_its_own_generator_is_refused():
    module = Written(2, lambda same, x: same(same(x) if module.generator.random() < 0.99 else x))
    module.generator = np.random.default_rng(0)
    with pytest.raises(InputError, match="random numbers"):
        constructor.verify(module, [[2, 1]], [0])
