"""A Hugging Face model generates text with only part of its weights on the GPU."""

import argparse

from common import open_gpu
from transformers import AutoModelForCausalLM, AutoTokenizer

import crosswire


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--vram", default="96MiB")
    parser.add_argument("--prompt", default="The three primary colours are")
    parser.add_argument("--check", action="store_true", help="compare with the model resident")
    options = parser.parse_args()

    gpu = open_gpu()
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype="bfloat16")
    prompt = tokenizer(options.prompt, return_tensors="pt").to(gpu.device)
    settings = {"do_sample": False, "return_dict_in_generate": True, "output_logits": True}

    with crosswire.offload(model, vram=options.vram, gpu=gpu) as offloaded:
        print(offloaded)
        result = model.generate(**prompt, max_new_tokens=16, **settings)
        print(tokenizer.decode(result.sequences[0]))

    if options.check:
        expected = model.to(gpu.device).generate(**prompt, max_new_tokens=16, **settings)
        assert all(a.equal(b) for a, b in zip(result.logits, expected.logits, strict=True))
        print("Every logit is the resident model's.")


if __name__ == "__main__":
    main()
