import importlib
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


def alone(batch, sizes, size, copy, activation):
    """One network of the batch, as ordinary torch layers."""
    first, second = sizes[size]
    place = size * batch.copies + copy
    ones = batch.first[copy].mT.flatten(0, 1)[batch.spans[size]]
    weights = [
        (ones[:, :-1], ones[:, -1]),
        (batch.second[size][copy, :second], batch.second_bias[size, copy, :second, 0]),
        (batch.third[place, :, :second], batch.third_bias[place, :, 0]),
    ]
    layers = [nn.Linear(ones.shape[1] - 1, first), nn.Linear(first, second), nn.Linear(second, 2)]
    for layer, (weight, bias) in zip(layers, weights, strict=True):
        layer.load_state_dict({"weight": weight, "bias": bias})
    return nn.Sequential(layers[0], activation, layers[1], activation, layers[2])


def test_the_batched_model_trains_each_network_as_autograd_would(example):
    module = example("figure3_batch")
    sizes, runs = [(1, 1), (6, 2), (72, 8)], 2
    images = torch.rand(40, 9, generator=torch.Generator().manual_seed(0))
    labels = (images[:, 0] > images[:, 1]).long()
    images[images < 0.4] = images[:, 4] = 0
    batch = module.Batch(sizes, runs, 9, seed=1)
    functions = [nn.ReLU(), nn.LeakyReLU(0.2), nn.Sigmoid(), nn.Tanh()]
    networks = {
        (size, kind, run): alone(batch, sizes, size, kind * runs + run, functions[kind])
        for size, kind, run in np.ndindex(len(sizes), len(functions), runs)
    }

    rows = module.inputs(images.numpy())
    for _ in range(10):
        batch.step(rows, labels.float(), 0.5)
    losses, errors = batch.score(rows, labels.float())

    for place, network in networks.items():
        optimizer = torch.optim.SGD(network.parameters(), lr=0.5)
        for _ in range(10):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images), labels).backward()
            optimizer.step()
        logits = network(images).detach()
        loss = nn.functional.cross_entropy(logits, labels).item()
        assert losses[place] == pytest.approx(loss, rel=1e-4)
        assert errors[place] == (logits.argmax(dim=1) != labels).sum()


def small_sets():
    images = np.random.default_rng(0).random((200, 6), np.float32)
    labels = (images[:, 0] > images[:, 1]).astype(int)
    return (images[:160], labels[:160]), (images[160:], labels[160:])


def test_a_stopped_experiment_keeps_its_finished_runs_and_resumes_to_the_same_result(
    example, tmp_path, monkeypatch
):
    module = example("figure3_runs")
    experiment = (module.Protocol(runs=3, epochs=3), *small_sets())
    module.train_runs(tmp_path / "whole", *experiment, jobs=1)
    whole = module.finished_runs(tmp_path / "whole", *experiment)
    assert len(module.SIZES) == 25 and (36, 6) in module.SIZES
    assert whole.scores["train_loss"].shape == (25, 4, 3)

    step, steps = module.Batch.step, []

    def stop_in_the_second_batch(*arguments):
        steps.append(step(*arguments))
        if len(steps) == 9:
            raise KeyboardInterrupt

    monkeypatch.setattr(module, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(module.Batch, "step", stop_in_the_second_batch)
    with pytest.raises(KeyboardInterrupt):
        module.train_runs(tmp_path / "cut", *experiment, jobs=1)
    assert module.finished_runs(tmp_path / "cut", *experiment).runs == 2

    module.train_runs(tmp_path / "cut", *experiment, jobs=1)
    assert len(steps) == 2 * 3 * 2 + 1  # Two batches, three epochs, two steps; one was lost.
    resumed = module.finished_runs(tmp_path / "cut", *experiment)
    assert all(np.array_equal(resumed.scores[name], whole.scores[name]) for name in module.SCORES)

    protocol, train, test = experiment
    assert module.finished_runs(tmp_path / "cut", protocol, test, train) is None


def test_the_script_draws_the_figure_with_the_constructed_networks(example, tmp_path, capsys):
    arguments = ["--epochs", "1", "--jobs", "1", "--checkpoints", str(tmp_path / "checkpoints")]
    for name, (X, y) in zip(("train", "test"), small_sets(), strict=True):
        np.savez(tmp_path / f"{name}.npz", X=X, y=y)
        arguments += [f"--{name}", str(tmp_path / f"{name}.npz")]
    main = example("figure3").main
    with pytest.raises(SystemExit, match="no finished run"):
        main([*arguments, "--draw-only"])

    main([*arguments, "-o", str(tmp_path / "figure.svg")])
    assert "Constructed and proved" in (tmp_path / "figure.svg").read_text()
    printed = capsys.readouterr().out
    assert "2 runs of 1 epochs" in printed and "| compact | (1, 1) / 0 /" in printed
