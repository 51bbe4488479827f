"""The baselines of llm_*, and both sides of torch_offload*: `peers_llm.py DIR [FILTER]` adds them to
DIR/ratios.json.

Run the Rust side first: it leaves the model, and its own logits, in the temporary folder.
`large_model` runs only when FILTER names it. It writes 16 GB, and needs `crosswire` on the path.
"""

import functools
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from peer import Entry, as_cuda_graph, chosen, filters, median_us, record

FOLDER = Path(tempfile.gettempdir()) / "crosswire-bench-llama"
VOCABULARY = 32_000
SHORT = 8
MIB = 1 << 20


def prompt(length: int) -> Any:
    import torch

    ids = [(i * i * 31 + i * 7919 + 1) % VOCABULARY for i in range(length)]
    return torch.tensor([ids], device="cuda")


def load(**options: Any) -> Any:
    from transformers import AutoModelForCausalLM

    if not FOLDER.exists():
        raise SystemExit(f"{FOLDER} is missing: run the llm benchmarks in Rust first")
    options = {"dtype": "bfloat16", "attn_implementation": "sdpa", **options}
    return AutoModelForCausalLM.from_pretrained(FOLDER, **options).eval()


@functools.cache
def on_gpu() -> Any:
    return load(device_map="cuda")


def decode(model: Any, context: int, count: int) -> tuple[float, list[int]]:
    """The median microseconds of a greedy token, with no `generate` around it, and the tokens."""
    import torch

    # cuDNN's attention plans afresh for each new length, which costs several times the token.
    torch.backends.cuda.enable_cudnn_sdp(False)
    ids, cache, times, tokens = prompt(context), None, [], []
    for _ in range(2 + count):
        start = time.perf_counter()
        output = model(ids, past_key_values=cache, use_cache=True, logits_to_keep=1)
        ids, cache = output.logits.argmax(-1), output.past_key_values
        tokens.append(ids.item())
        times.append(time.perf_counter() - start)
    return statistics.median(times[2:]) * 1e6, tokens


def offloaded(model: Any, count: int) -> Entry:
    """Times a model whose weights move, and checks it against the one whose weights do not."""
    microseconds, tokens = decode(model, SHORT, count)
    if tokens != decode(on_gpu(), SHORT, count)[1]:
        raise SystemExit("the offloaded model's tokens differ from the resident one's")
    return {"baseline": microseconds}


@functools.cache
def double_buffer() -> Entry:
    """One pinned copy a layer, into two slots, on a stream that runs ahead across tokens."""
    import torch

    model = load(device_map="cuda")
    layers = model.model.layers
    flat = [torch.cat([p.flatten() for p in layer.parameters()]) for layer in layers]
    pinned = [torch.empty_like(t, device="cpu", pin_memory=True).copy_(t) for t in flat]
    slots = [torch.zeros_like(flat[0]) for _ in range(2)]
    filled = [torch.cuda.Event() for _ in slots]
    stream = torch.cuda.Stream()

    def refill(index: int, *_: Any) -> None:
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            slots[index % 2].copy_(pinned[index % len(layers)], non_blocking=True)
            filled[index % 2].record()

    def wait(index: int, *_: Any) -> None:
        filled[index % 2].wait()

    for index, layer in enumerate(layers):
        places = slots[index % 2].split([p.numel() for p in layer.parameters()])
        for parameter, place in zip(layer.parameters(), places, strict=True):
            parameter.data = place.view_as(parameter)
        layer.register_forward_pre_hook(functools.partial(wait, index))
        layer.register_forward_hook(functools.partial(refill, index + 2))
    refill(0)
    refill(1)
    entry = offloaded(model, 15)
    torch.cuda.synchronize()
    return entry


@functools.cache
def accelerate() -> Entry:
    from accelerate import cpu_offload

    return offloaded(cpu_offload(load(), execution_device="cuda:0"), 3)


@functools.cache
def with_crosswire() -> Entry:
    """`crosswire.offload`, in the GPU memory that the double buffer takes."""
    import crosswire

    model = load()
    layers = [sum(p.nbytes for p in layer.parameters()) for layer in model.model.layers]
    budget = sum(p.nbytes for p in model.parameters()) - sum(layers) + 2 * layers[0]
    offload = crosswire.offload(model, budget)
    shares = [share for name, share in offload.streamed_shares.items() if "_proj" in name]
    print(f"{offload}; {sum(share < 1 for share in shares)} of {len(shares)} matrices are resident")
    if min(shares) < 1:
        raise SystemExit("not every layer is streamed")
    return {"ours": offloaded(model, 15)["baseline"]}


def half() -> Entry:
    budget = on_gpu().num_parameters()  # half of two bytes each
    return offloaded(
        load(device_map="auto", max_memory={0: budget, "cpu": 64 << 30}), 3
    )


def resident() -> Entry:
    return {"baseline": decode(on_gpu(), 512, 40)[0]}


def prefill() -> Entry:
    """With cuDNN's attention or without, whichever is faster."""
    import torch

    ids, medians, found = prompt(2048), [], []
    for cudnn in (True, False):
        torch.backends.cuda.enable_cudnn_sdp(cudnn)
        times = []
        for _ in range(15):
            start = time.perf_counter()
            last = on_gpu()(ids, use_cache=True, logits_to_keep=1).logits
            last.argmax().item()
            times.append(time.perf_counter() - start)
        medians.append(statistics.median(times[3:]))
        found.append(last.float())
    if not (found[0] - found[1]).norm() < 0.1 * found[1].norm():
        raise SystemExit("the two kinds of attention give different logits")
    return {"baseline": min(medians) * 1e6}


def compiled(context: int, rows: int, replays: int) -> Entry:
    """A compiled pass over `rows` tokens after `context`, as a CUDA graph, with the faster attention.

    The host waits once for all `replays`. The graph serves one length only, so it needs no mask.
    """
    import torch
    from compiled_llama import CompiledLlama
    from torch.nn.attention import SDPBackend, sdpa_kernel

    ids, model = prompt(context + rows), CompiledLlama(on_gpu(), context + rows)
    expected = on_gpu()(ids, use_cache=True, logits_to_keep=1)
    if context:
        model.fill(expected.past_key_values)
        for cache in model.caches:
            cache[:, :, context:] = 0

    def next_token() -> tuple[Any, Any]:
        found = model.logits(ids[0, context:])
        return found, found.argmax()

    def to_host(replay: Callable[[], Any]) -> None:
        [replay() for _ in range(replays)][-1][1].item()

    medians, wanted = [], expected.logits.flatten().float()
    for attention in (SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION):
        torch.compiler.reset()
        with sdpa_kernel(attention):
            replay = as_cuda_graph(next_token)
        if not (replay()[0] - wanted).norm() < 0.1 * wanted.norm():
            raise SystemExit(f"with {attention}, the compiled model's logits differ from transformers'")
        medians.append(median_us(functools.partial(to_host, replay)) / replays)
        print(f"{attention}: {medians[-1]:.0f} us")
    return {"baseline": min(medians)}


def logits() -> Entry:
    """How far our logits, and transformers' in bf16, are from transformers' in f32."""
    import torch

    saved = bytearray((FOLDER / "logits.f32").read_bytes())
    ours = torch.frombuffer(saved, dtype=torch.float32).view(-1, VOCABULARY).cuda()
    ids = prompt(len(ours))
    exact = load(device_map="cuda").float()(ids).logits[0]
    theirs = on_gpu()(ids).logits[0]

    def percent(found: Any, rows: slice) -> float:
        return float(100 * (found - exact)[rows].norm() / exact[rows].norm())

    # The last eight rows come from other kernels than the rest. The worse part counts.
    parts = [
        (percent(ours, s), percent(theirs, s)) for s in (slice(-8), slice(-8, None))
    ]
    print(f"logits, ours and bf16: {parts}")
    worst = max(parts, key=lambda part: part[0] / part[1])
    return {"ours": worst[0], "baseline": worst[1], "unit": "%"}


def write_large_model(folder: Path) -> None:
    """Llama 3 8B's shape. Every layer has the same random weights, which are quicker to make."""
    import torch
    from safetensors.torch import save_file
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=128_256,
        intermediate_size=14_336,
        num_key_value_heads=8,
        max_position_embeddings=8192,
        eos_token_id=None,
    )
    config.save_pretrained(folder)
    with torch.device("meta"):
        shapes = {
            name: p.shape for name, p in LlamaForCausalLM(config).named_parameters()
        }

    @functools.cache
    def values(shape: Any, _kind: str) -> Any:
        noise = 0.02 * torch.randn(shape, device="cuda")
        return (noise + (len(shape) == 1)).bfloat16().cpu()

    tensors = {
        name: values(shape, name.split(".")[-2]) for name, shape in shapes.items()
    }
    files = {name: f"{i}.safetensors" for i, name in enumerate(shapes)}
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(
                lambda name: save_file({name: tensors[name]}, folder / files[name]),
                shapes,
            )
        )
    (folder / "model.safetensors.index.json").write_text(
        json.dumps({"weight_map": files})
    )
    torch.cuda.empty_cache()


def large_model() -> Entry:
    """The GPU memory that the driver reports for an 8B model with `--vram 4GiB`, against 5.5 GiB."""
    import torch

    def used() -> int:
        free, total = torch.cuda.mem_get_info()
        return int(total - free)

    with tempfile.TemporaryDirectory() as folder:
        write_large_model(Path(folder))
        ids = ",".join(map(str, prompt(2048)[0].tolist()))
        before = peak = used()
        command = ["crosswire", "generate", folder, "--ids", ids, "--json"]
        command += ["--max-tokens", "24", "--vram", "4GiB"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            while process.poll() is None:
                peak = max(peak, used())
                time.sleep(0.005)
            output = process.communicate()[0]
        if process.returncode != 0 or len(json.loads(output)["ids"]) != 24:
            raise SystemExit(f"crosswire generate gave {output!r}")
    return {"ours": (peak - before) / MIB, "baseline": 5.5 * 1024, "unit": "MiB"}


PEERS: dict[str, Callable[[], Entry]] = {
    "llm_resident": resident,
    "llm_prefill": prefill,
    "llm_resident_compiled": functools.partial(compiled, context=512, rows=1, replays=16),
    "llm_prefill_compiled": functools.partial(compiled, context=0, rows=2048, replays=1),
    "llm_logits": logits,
    "llm_streamed": double_buffer,
    "llm_int8": double_buffer,
    "llm_accelerate": accelerate,
    "llm_half": half,
    "torch_offload": lambda: with_crosswire() | double_buffer(),
    "torch_offload_accelerate": lambda: with_crosswire() | accelerate(),
}


def main() -> None:
    peers = {name: PEERS[name] for name in chosen(PEERS)}
    if "large_model" in filters():
        peers["large_model"] = large_model
    for name, measure in peers.items():
        import torch

        with torch.no_grad():
            record(name, measure())


if __name__ == "__main__":
    main()
