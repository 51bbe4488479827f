"""Offloaded models, each against a resident copy, to the bit."""

import contextlib
import copy
import gc
import io
import re
import weakref

import pytest

import crosswire

MIB = 1 << 20


def least_budget(model, gpu, **options):
    with pytest.raises(crosswire.InvalidError, match="too small") as refusal:
        crosswire.offload(model, 1, gpu=gpu, **options)
    return int(re.search(r"least that works is (\d+) bytes", str(refusal.value))[1])


def size_of(model):
    return sum(parameter.nbytes for parameter in model.parameters())


@pytest.fixture
def pair(gpu, torch):
    """Gives a model's resident copy, and offloads the model with a third of the way to its size."""

    def offload(model, share=1 / 3, **options):
        resident, least = copy.deepcopy(model).to(gpu.device), least_budget(model, gpu, **options)
        budget = least + int(share * (size_of(model) - least))
        offloaded = crosswire.offload(model, budget, gpu=gpu, **options)
        assert offloaded.vram <= budget and offloaded.streamed > 0
        return resident, offloaded

    torch.manual_seed(0)
    return offload


@pytest.fixture
def tangled(torch):
    nn = torch.nn

    class Tangled(nn.Module):
        """Ties its head, uses weights outside their blocks, and runs the blocks that it is told to."""

        def __init__(self):
            super().__init__()
            self.embedding = nn.Embedding(300, 256)
            self.blocks = nn.ModuleList(
                nn.Sequential(nn.Linear(256, 700), nn.GELU(), nn.Linear(700, 256)) for _ in range(8)
            )
            self.experts = nn.Parameter(torch.randn(12, 256, 256) / 16)
            self.head = nn.Linear(256, 300)
            self.head.weight = self.embedding.weight
            self.borrowed = [self.blocks[5][0].weight]

        def forward(self, ids, order=range(8)):
            x = self.embedding(ids).transpose(0, 1)
            for index in order:
                x = x + self.blocks[index](x) + x @ self.experts[index + 4]
            x = x + self.blocks[0][2].weight.sum(1) + self.borrowed[0][100:356].T.float().to(x)[7]
            return self.head(x) * torch.cat([self.blocks[1][0].weight, self.experts[0]]).mean()

    return Tangled


@pytest.fixture
def ids(gpu, torch):
    return torch.arange(15, device=gpu.device).view(3, 5)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("share", [0, 0.4])
def test_tied_borrowed_skipped_and_reordered_weights(torch, pair, tangled, ids, dtype, share):
    model = tangled().to(getattr(torch, dtype))
    resident, _ = pair(model, share)
    for mode in (torch.no_grad, torch.inference_mode, contextlib.nullcontext):
        for order in (range(8), range(8), [7, 2, 2, 0], [], range(0, 8, 2)):
            with mode():
                assert model(ids, order).equal(resident(ids, order))


def test_a_model_that_fits_only_when_packed_streams_nothing(gpu, torch, ids):
    model = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(24))).bfloat16()
    resident, x = copy.deepcopy(model).to(gpu.device), ids.new_ones(2, 512, dtype=torch.bfloat16)
    offloaded = crosswire.offload(model, int(0.9 * size_of(model)), gpu=gpu)
    assert offloaded.streamed == 0 and model(x).equal(resident(x))


def test_a_model_that_fits_is_simply_moved(gpu, torch, tangled):
    model = tangled()
    offloaded = crosswire.offload(model, "1 GiB", gpu=gpu)
    assert offloaded.streamed == 0 and not any(offloaded.streamed_shares.values())
    assert {(type(p), str(p.device)) for p in model.parameters()} == {(torch.nn.Parameter, gpu.device)}


def test_an_order_is_prefetched_once_it_has_been_seen(torch, pair, tangled, ids):
    model = tangled()
    _, offloaded = pair(model, 0.1)

    @torch.no_grad()
    def misses(order):
        before = offloaded.misses
        model(ids, order)
        return offloaded.misses - before

    for order in (range(8), [6, 1, 4, 3]):
        assert misses(order) > 0
        assert [misses(order) for _ in range(3)][1:] == [0, 0]


def test_gradients_reach_what_is_trained_beside_it(gpu, torch, pair):
    model = torch.nn.Sequential(*(torch.nn.Linear(256, 256) for _ in range(12)))
    resident, _ = pair(model.requires_grad_(False))
    x = torch.randn(4, 256, device=gpu.device, requires_grad=True)
    found, expected = (torch.autograd.grad(each(x).sum(), x)[0] for each in (model, resident))
    assert found.equal(expected)


def test_pytorchs_fused_modules_and_autocast(gpu, torch, pair):
    nn = torch.nn
    layer = nn.TransformerEncoderLayer(128, 4, 256, batch_first=True)
    model = nn.Sequential(
        nn.TransformerEncoder(layer, 8), nn.TransformerEncoderLayer(128, 4, 256), nn.LSTM(128, 64)
    ).eval()
    resident, _ = pair(model)
    x = torch.randn(3, 10, 128, device=gpu.device)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert model(x)[0].equal(resident(x)[0])
        with mode(), torch.autocast(x.device.type, torch.bfloat16):
            assert model[:2](x).equal(resident[:2](x))


def test_the_least_budget_is_exact_and_a_refusal_changes_nothing(gpu, torch, tangled):
    model = tangled()
    before = [(parameter, parameter.data_ptr()) for parameter in model.parameters()]
    least = least_budget(model, gpu)
    with pytest.raises(crosswire.InvalidError, match=str(least)):
        crosswire.offload(model, least - 1, gpu=gpu)
    assert all(p is q and at == q.data_ptr() for (p, at), q in zip(before, model.parameters()))
    assert crosswire.offload(model, least, gpu=gpu).vram <= least


def test_the_original_memory_is_freed_and_restoring_gives_all_back(torch, pair, tangled, ids):
    model = tangled().bfloat16()
    model.blocks[0][0].weight.data = model.blocks[0][0].weight.T.contiguous().T
    model(ids.cpu()).sum().backward()
    model.experts.note = "mine"
    before, parameters = copy.deepcopy(model.state_dict()), list(model.parameters())
    gradient, storage = model.experts.grad.clone(), weakref.ref(model.experts.untyped_storage())

    _, offloaded = pair(model, 0)
    gc.collect()  # pytest keeps the refusal of the least budget in a cycle.
    assert not storage() and offloaded.streamed < 0.8 * size_of(model)
    assert offloaded.streamed_shares["experts"] == 1 and "MiB streamed" in str(offloaded)
    offloaded.restore()
    offloaded.restore()

    assert all(p is q and type(p) is torch.nn.Parameter for p, q in zip(parameters, model.parameters()))
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0, check_stride=True)
    assert model.experts.grad.equal(gradient) and vars(model.experts) == {"note": "mine"}


def test_a_view_does_not_outlive_the_offload(pair, tangled):
    model = tangled()
    resident, offloaded = pair(model, 0)
    view = model.experts[0]
    offloaded.restore()
    assert model.experts.equal(resident.experts.cpu())
    with pytest.raises(crosswire.InvalidError, match="no longer offloaded"):
        view.sum()


def test_a_model_whose_earlier_result_is_still_held(gpu, torch):
    model = torch.nn.Sequential(*(torch.nn.Conv2d(32, 32, 3, padding=1) for _ in range(12)))
    x = torch.randn(1, 32, 8, 8, device=gpu.device)
    expected = model.to(gpu.device, memory_format=torch.channels_last)(x)
    with crosswire.offload(model, "200KiB", gpu=gpu) as offloaded:
        assert offloaded.streamed > 0 and model(x).equal(expected)
    assert model(x).equal(expected)


def test_an_interrupted_offload_is_undone(gpu, torch, tangled, monkeypatch):
    def interrupt(device):
        monkeypatch.undo()
        raise KeyboardInterrupt

    model = tangled()
    before = copy.deepcopy(model.state_dict())
    monkeypatch.setattr(model, "to", interrupt)
    with pytest.raises(KeyboardInterrupt):
        crosswire.offload(model, 6 * MIB, gpu=gpu)
    assert {type(parameter) for parameter in model.parameters()} == {torch.nn.Parameter}
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)


def test_weights_can_be_read_saved_and_kept_but_not_changed(gpu, torch, pair, tangled):
    model = tangled()
    resident, _ = pair(model, 0, keep=["blocks.2", model.blocks[3], model.head.weight])
    assert model.blocks[2][0].weight.data_ptr() and model.embedding.weight.data_ptr()
    torch.save(model.to(gpu.device).state_dict(), file := io.BytesIO())
    saved = torch.load(io.BytesIO(file.getvalue()), map_location=gpu.device)
    torch.testing.assert_close(saved, resident.state_dict(), atol=0, rtol=0)

    weight = model.blocks[0][0].weight
    for message, mistake in {
        "`blocks.0.0.weight` is offloaded, so `aten.mul_": lambda: weight.data[3].mul_(2),
        "`aten.add.out` cannot change": lambda: torch.add(weight.data, 1, out=weight.data),
        "cannot be moved, converted or replaced": model.blocks[0].half,
        "no address": weight.data_ptr,
        "cannot be copied": lambda: copy.deepcopy(model),
        "offloaded already": lambda: crosswire.offload(model, "1GiB", gpu=gpu),
        "no parameter there": lambda: crosswire.offload(resident, "1GiB", keep="block", gpu=gpu),
        "expected a size": lambda: crosswire.offload(resident, "a lot", gpu=gpu),
        "has no values": lambda: crosswire.offload(tangled().to("meta"), "1GiB", gpu=gpu),
    }.items():
        with pytest.raises(crosswire.InvalidError, match=message):
            mistake()
    assert weight.equal(resident.blocks[0][0].weight)


def test_a_compiled_model_gives_the_same(torch, pair, tangled, ids):
    model = tangled()
    resident, _ = pair(model)
    with torch.no_grad():
        assert torch.compile(model, backend="eager")(ids).equal(resident(ids))


LANGUAGE = {
    "vocab_size": 2000,
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "initializer_range": 0.1,
    "eos_token_id": None,
}


@pytest.mark.parametrize("family", ["llama", "gemma2", "mixtral"])
def test_language_models_generate_the_same(torch, transformers, pair, ids, family):
    config = transformers.AutoConfig.for_model(family, **LANGUAGE)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    resident, _ = pair(model)
    options = {"max_new_tokens": 4, "return_dict_in_generate": True, "output_logits": True}
    expected, found = (each.generate(ids + 1, **options).logits for each in (resident, model))
    assert torch.stack(found).equal(torch.stack(expected))


@pytest.mark.parametrize("family", ["vit", "resnet"])
def test_transformers_vision_models(gpu, torch, transformers, pair, family):
    sizes = {"hidden_size": 192, "intermediate_size": 384, "hidden_sizes": [64, 128, 256, 256]}
    config = transformers.AutoConfig.for_model(family, image_size=64, **sizes)
    model = transformers.AutoModelForImageClassification.from_config(config).eval()
    resident, _ = pair(model)
    x = torch.randn(2, 3, 64, 64, device=gpu.device)
    assert model(x).logits.equal(resident(x).logits)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["resnet50", "vit_b_32"])
def test_torchvisions_models(torch, pair, name):
    model = pytest.importorskip("torchvision").models.get_model(name).half().eval()
    if name.startswith("vit"):
        torch.nn.init.normal_(model.heads.head.weight)  # It starts as zeros.
    resident, _ = pair(model)
    x = torch.randn(2, 3, 224, 224, device="cuda").half()
    with torch.inference_mode():
        assert model(x).equal(resident(x))


@pytest.mark.gpu
def test_the_gpu_holds_no_more_than_the_budget_on_any_stream(torch):
    model = torch.nn.Sequential(*(torch.nn.Linear(2048, 2048) for _ in range(40))).bfloat16()
    x = torch.randn(1, 2048, device="cuda").bfloat16()
    streams = [torch.cuda.current_stream(), torch.cuda.Stream()]
    with torch.no_grad():
        for stream in streams:  # Each gets cuBLAS's workspace.
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):
                expected = copy.deepcopy(model).cuda()(x)
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
        before, offloaded = torch.cuda.memory_allocated(), crosswire.offload(model, "100MiB")
        for stream in streams * 3:
            with torch.cuda.stream(stream):
                torch.cuda._sleep(10_000_000)
                assert model(x).equal(expected)
    # PyTorch holds the biases and the one matrix that is in use, and Crosswire the rest.
    assert torch.cuda.max_memory_allocated() - before < 9 * MIB
    assert offloaded.resident + 16 * MIB < offloaded.vram <= 100 * MIB
    refusal = pytest.raises(crosswire.InvalidError, match="cannot capture")
    with torch.no_grad(), refusal, torch.cuda.graph(torch.cuda.CUDAGraph()):
        model(x + 1)


@pytest.mark.gpu
def test_the_gpu_that_offload_opens_leaves_cudnn_its_large_heads(python):
    """In a process of its own, since the other tests' `Gpu` can inline."""
    assert "True" in python(f"""
        import copy, crosswire, torch, transformers

        config = transformers.AutoConfig.for_model("gemma2", **{LANGUAGE | {"head_dim": 256}})
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
        resident, ids = copy.deepcopy(model).cuda(), torch.arange(15, device="cuda").view(3, 5)
        offloaded = crosswire.offload(model, "4MiB")
        with torch.no_grad():
            print(offloaded.streamed > 0 and model(ids).logits.equal(resident(ids).logits))
    """)
