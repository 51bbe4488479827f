"""The examples, which check their own results."""

import re
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.usefixtures("torch")
def test_the_manuals_program(python):
    manual = (EXAMPLES.parents[2] / "docs/python.md").read_text()
    program = manual.split("```python\n")[1].split("```")[0]
    assert python(program.replace("crosswire.Gpu(", "open_gpu(")).count("[") == 17 + 100


@pytest.mark.usefixtures("torch")
@pytest.mark.parametrize(("index", "printed"), [(1, "MiB streamed"), (2, "[0.0, 1.0, 2.0, 3.0]")])
def test_the_programs_of_the_page_on_pytorch(python, index, printed):
    manual = (EXAMPLES.parents[2] / "docs/pytorch.md").read_text()
    program = manual.split("```python\n")[index].split("```")[0]
    assert printed in python(program.replace("crosswire.Gpu(cuda_only=True)", "open_gpu()"))


def test_hello(python):
    assert "[0.  0.5 2.  4.5 8. ]" in python(EXAMPLES / "hello.py")


@pytest.mark.usefixtures("torch")
def test_cameras(python):
    assert re.search("64 cameras.*match", python(EXAMPLES / "cameras.py"))


@pytest.mark.usefixtures("torch")
def test_scene_cameras(python):
    assert "16 cameras see 7 objects" in python(EXAMPLES / "scene_cameras.py")


@pytest.mark.usefixtures("torch")
def test_fit_texture(python):
    assert "error fell" in python(EXAMPLES / "fit_texture.py")


def test_offload_model(python, transformers, tmp_path):
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = Tokenizer(models.WordLevel({str(number): number for number in range(512)}, "0"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(tmp_path)
    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 4}
    config = transformers.LlamaConfig(vocab_size=512, num_hidden_layers=4, **sizes)
    transformers.LlamaForCausalLM(config).save_pretrained(tmp_path)
    options = "--vram", "2MiB", "--prompt", "5 6 7", "--check"
    assert "Every logit" in python(EXAMPLES / "offload_model.py", tmp_path, *options)


@pytest.mark.usefixtures("torch")
def test_ray_data(python):
    pytest.importorskip("ray.data", reason="needs Ray Data")
    assert "2 workers" in python(EXAMPLES / "ray_data.py", "--software")
