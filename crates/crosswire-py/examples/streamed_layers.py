"""A PyTorch model's own layers run on the GPU while their weights stream through three slots."""

import functools

import torch
from common import open_gpu
from torch import nn

import crosswire


def apply(layer: nn.Module, flat: torch.Tensor, hidden: torch.Tensor) -> None:
    """Calls a layer with its parameters taken, in place, from one flat tensor."""
    parameters = dict(layer.named_parameters())
    pieces = flat.split([parameter.numel() for parameter in parameters.values()])
    views = {name: piece.view(parameters[name].shape) for name, piece in zip(parameters, pieces)}
    hidden.copy_(torch.func.functional_call(layer, views, (hidden,)))


def stream_layers(
    gpu: crosswire.Gpu, graph: crosswire.Graph, layers: list[nn.Module], hidden: crosswire.Buffer
) -> None:
    """Adds the steps that apply each layer to `hidden`. Uploads run ahead with no prefetch code."""
    weights = [gpu.pinned(nn.utils.parameters_to_vector(layer.parameters())) for layer in layers]
    ring = graph.ring("weights", max(w.shape[0] for w in weights), weights[0].dtype, slots=3)
    for i, (layer, pinned) in enumerate(zip(layers, weights)):
        slot = ring.slot(i)[: pinned.shape[0]]
        graph.upload(f"load {i}", slot, pinned)
        graph.cuda(slot.read(), hidden.update(), label=f"layer {i}")(
            functools.partial(apply, layer)
        )


def main() -> None:
    layers: list[nn.Module] = [
        nn.TransformerEncoderLayer(256, 4, 512 + 64 * i, batch_first=True).eval() for i in range(12)
    ]
    tokens = torch.randn(2, 32, 256)

    gpu = open_gpu()
    graph = gpu.graph()
    hidden = graph.argument("hidden", tokens.shape, tokens.dtype)
    stream_layers(gpu, graph, layers, hidden)
    with graph.compile() as pipeline:
        result = tokens.to(gpu.device, copy=True)
        pipeline.submit(hidden=result).wait()

    with torch.no_grad():
        expected = nn.Sequential(*layers)(tokens)
    torch.testing.assert_close(result.cpu(), expected, atol=1e-3, rtol=1e-3)
    print(f"{len(layers)} layers through 3 slots: the results match the model's on the host.")


if __name__ == "__main__":
    main()
