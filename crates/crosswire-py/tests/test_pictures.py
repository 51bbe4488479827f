"""Images to tensors and back, against PyTorch's resizing."""

import numpy as np
import pytest

import crosswire

MEAN, STD = (0.4, 0.5, 0.6), (0.2, 0.25, 0.3)


def uploaded(graph, pixels):
    layers, height, width, _ = pixels.shape
    image = graph.image("frames", width, height, layers=layers)
    graph.upload("upload", image, pixels)
    return image


@pytest.mark.parametrize(("layout", "dtype"), [("nchw", "float32"), ("nhwc", "float16")])
@pytest.mark.parametrize("translate", [False, True])
def test_a_batch_is_resized_and_normalised(gpu, torch, layout, dtype, translate):
    pixels = np.random.default_rng(1).integers(0, 256, (2, 45, 70, 4), dtype="uint8")
    graph = gpu.graph()
    image = uploaded(graph, pixels)
    x = graph.image_to_tensor("x", image, (20, 12), dtype, mean=MEAN, std=STD, layout=layout)
    y = graph.buffer("y", x.shape, dtype)
    graph.cuda(x.read(), y.write(), label="model")(lambda x, y: y.copy_(x))
    result = graph.output(y)
    found = graph.compile(translate=translate).submit().read(result)

    planes = torch.from_numpy(pixels[..., :3]).permute(0, 3, 1, 2) / 255
    resized = torch.nn.functional.interpolate(planes, (12, 20), mode="bilinear", antialias=True)
    expected = (resized.permute(0, 2, 3, 1).numpy() - MEAN) / STD
    found = found.transpose(0, 2, 3, 1) if layout == "nchw" else found
    np.testing.assert_allclose(found, expected, atol=0.025)


def test_a_crop_is_the_middle_and_goes_back_to_an_image(gpu):
    pixels = np.random.default_rng(2).integers(0, 256, (3, 8, 16, 4), dtype="uint8")
    graph = gpu.graph()
    options = {"mean": 0.5, "std": (0.1, 0.2, 0.3, 0.4), "filter": "nearest"}
    image = uploaded(graph, pixels)
    x = graph.image_to_tensor("x", image, (8, 8), channels=4, shortest_edge=8, **options)
    back = graph.image("back", 8, 8, layers=3)
    graph.tensor_to_image("show", x, back, **options)
    result = graph.output(back)
    np.testing.assert_array_equal(graph.compile().submit().read(result), pixels[:, :, 4:12])


def test_mistakes_are_named(gpu):
    graph = gpu.graph()
    image, x = graph.image("image", 8, 8), graph.buffer("x", (2, 3, 8, 8))
    for message, mistake in {
        "a width and a height": lambda: graph.image_to_tensor("t", image, 8),
        "not int32": lambda: graph.image_to_tensor("t", image, (8, 8), "int32"),
        "no filter": lambda: graph.image_to_tensor("t", image, (8, 8), filter="best"),
        "one number, or 3": lambda: graph.image_to_tensor("t", image, (8, 8), mean=(0, 1)),
        "channels, not 5": lambda: graph.image_to_tensor("t", image, (8, 8), channels=5),
        "deviations not zero": lambda: graph.image_to_tensor("t", image, (8, 8), std=0),
        "8 channels": lambda: graph.tensor_to_image("t", x, image, layout="nhwc"),
        "384": lambda: graph.tensor_to_image("t", x, image),
    }.items():
        with pytest.raises(crosswire.InvalidError, match=message):
            mistake()
