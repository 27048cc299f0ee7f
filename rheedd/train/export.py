"""Writes a network as the ONNX file that `rheedd.measure.model.Model` runs, and reads its weights back."""

import copy
import io
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

from rheedd.errors import InputError, RheeddError
from rheedd.files import replacing
from rheedd.frames.clip import FULL_SCALE, Pictures
from rheedd.measure.model import METADATA_KEY, Model, ModelInfo

OPSET = 18  # onnxruntime refuses the newest one
CHECKED_PICTURES = 7
MAX_DISAGREEMENT = 0.01  # in a logit, or in degrees


def export(network: nn.Module, info: ModelInfo, path: Path, pictures: Pictures) -> None:
    """Writes `path`, whole, only if onnxruntime agrees with torch on some of `pictures`."""
    network = copy.deepcopy(network).cpu().eval()
    chosen = np.linspace(0, len(pictures) - 1, CHECKED_PICTURES * info.clip_frames).astype(int)
    clips = (pictures[chosen] / np.float32(FULL_SCALE)).reshape(CHECKED_PICTURES, -1, *pictures.shape[1:])
    graph = _trace(network, torch.from_numpy(clips[:2]))
    onnx.helper.set_model_props(graph, {METADATA_KEY: info.model_dump_json()})
    with torch.no_grad():
        expected = network(torch.from_numpy(clips)).numpy()
    with replacing(path) as draft:
        draft.write_bytes(graph.SerializeToString())
        disagreement = np.abs(Model(draft).outputs(clips) - expected).max()
        if not disagreement <= MAX_DISAGREEMENT:
            raise RheeddError(f"{path}: not written: onnxruntime and torch differ by {disagreement:.3g}")


def _trace(network: nn.Module, example: torch.Tensor) -> onnx.ModelProto:
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # the newer exporter needs another large package
        torch.onnx.export(
            network,
            (example,),
            content,  # type: ignore[arg-type]
            input_names=["pictures"],
            output_names=["outputs"],
            dynamic_axes={"pictures": {0: "batch"}, "outputs": {0: "batch"}},
            opset_version=OPSET,
            dynamo=False,
            # Batch norms stay apart and keep their names, for `load_weights`. onnxruntime folds them at load.
            do_constant_folding=False,
        )
    return onnx.load_model_from_string(content.getvalue())


def load_weights(network: nn.Module, path: Path) -> None:
    """Gives `network` the weights of a file exported from one of the same kind."""
    Model(path)  # says what is wrong with a file that is no model
    graph = onnx.load_model_from_string(path.read_bytes()).graph
    stored = {tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor)) for tensor in graph.initializer}
    for node in graph.node:  # the exporter stores equal tensors once
        if node.op_type == "Identity" and node.input[0] in stored:
            stored[node.output[0]] = stored[node.input[0]]
    wanted = {name: value for name, value in network.state_dict().items() if value.is_floating_point()}
    if any(name not in stored or stored[name].shape != value.shape for name, value in wanted.items()):
        raise InputError(f"{path}: its network is of another kind, so training cannot start from it")
    network.load_state_dict({name: stored[name] for name in wanted}, strict=False)
