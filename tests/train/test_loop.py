"""The training loop and the export."""

import numpy as np
import onnx
import pytest
import torch
from torch import nn

from rheedd.errors import InputError, RheeddError
from rheedd.measure.model import BUNDLED, Model, ModelInfo
from rheedd.train.export import export, load_weights
from rheedd.train.loop import Plan, best_device, train
from rheedd.train.small import SmallNetwork
from tests.train.schedules import learning_rates

PICTURES = np.random.default_rng(0).integers(0, 65535, (9, 72, 128), np.uint16)


def line():
    torch.manual_seed(0)
    return nn.Linear(1, 1)


def batch(step):
    inputs = torch.randn(16, 1, device=best_device())
    return inputs, 3 * inputs - 1


def mse(outputs, targets):
    return nn.functional.mse_loss(outputs.float(), targets)


def test_warm_up_then_cosine():
    rates = learning_rates(Plan(110, 1.0, warmup_steps=10))
    assert [rates[step] for step in (0, 9, 10, 60)] == pytest.approx([0.1, 1, 1, 0.5])
    assert rates[109] < 1e-3
    assert learning_rates(Plan(3, 1.0, warmup_steps=1)) == pytest.approx([1, 1, 0.5])


def test_each_restart_comes_twice_as_late():
    rates = learning_rates(Plan(400, 2e-3, final_learning_rate=1e-7, restart_steps=50))
    assert np.flatnonzero(np.diff(rates) > 0).tolist() == [49, 149, 349]


def test_it_learns_and_reports_progress():
    network, fractions = line(), []
    train(network, batch, mse, Plan(200, 0.2), progress=fractions.append)
    assert (network.weight.item(), network.bias.item()) == pytest.approx((3, -1), abs=0.05)
    assert fractions == sorted(fractions) and fractions[-1] == 1


def test_the_best_round_is_kept():
    network, weights, scores = line(), [], iter([3.0, 1.0, 2.0])

    def validate():
        weights.append(network.weight.item())
        return next(scores)

    train(network, batch, mse, Plan(15, 0.1, round_steps=5), validate=validate)
    assert network.weight.item() == weights[1] != weights[2]


def test_a_resumed_run_equals_an_uninterrupted_one(tmp_path):
    plan, whole, resumed, steps = Plan(30, 0.1, warmup_steps=22, round_steps=10), line(), line(), []
    train(whole, batch, mse, plan)

    def interrupted(step):
        if step == 25:
            raise KeyboardInterrupt
        return batch(step)

    with pytest.raises(KeyboardInterrupt):
        train(line(), interrupted, mse, plan, checkpoint=tmp_path / "state")
    train(resumed, lambda step: steps.append(step) or batch(step), mse, plan, checkpoint=tmp_path / "state")
    assert steps == list(range(20, 30))
    assert torch.equal(resumed.weight, whole.weight)


def test_divergence_is_an_error():
    with pytest.raises(RheeddError, match="diverged"):
        train(line(), batch, lambda outputs, targets: outputs.sum() * torch.nan, Plan(2, 0.1))


def test_an_export_keeps_its_facts_and_its_weights(tmp_path):
    network, info = SmallNetwork().eval(), ModelInfo(period_deg=60, provenance={"wafers": ["é"]})
    export(network, info, tmp_path / "model.onnx", PICTURES)
    assert Model(tmp_path / "model.onnx").info == info
    assert [entry.version for entry in onnx.load(tmp_path / "model.onnx").opset_import] == [18]
    again = SmallNetwork()
    load_weights(again, tmp_path / "model.onnx")
    for name, value in network.state_dict().items():
        assert torch.equal(again.state_dict()[name], value), name


def test_the_bundled_model_loads_into_torch():
    network, inputs = SmallNetwork().eval(), (PICTURES[:, None] / 65535).astype(np.float32)
    load_weights(network, BUNDLED)
    assert network(torch.from_numpy(inputs)).detach().numpy() == pytest.approx(
        Model().outputs(inputs), abs=1e-2
    )


def test_an_export_that_disagrees_leaves_the_old_file(tmp_path):
    class Changing(nn.Module):
        calls = 0

        def forward(self, pictures):
            self.calls += 1
            return pictures.mean((2, 3)) + self.calls

    (tmp_path / "model.onnx").write_text("old")
    with pytest.raises(RheeddError, match="not written"):
        export(Changing(), ModelInfo(head="scalar"), tmp_path / "model.onnx", PICTURES)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("model.onnx", "old")]


def test_weights_of_another_kind_are_refused(tmp_path):
    with pytest.raises(InputError, match="another kind"):
        load_weights(line(), BUNDLED)
    (tmp_path / "notes.onnx").write_text("not a model")
    with pytest.raises(InputError, match=r"notes\.onnx"):
        load_weights(SmallNetwork(), tmp_path / "notes.onnx")
