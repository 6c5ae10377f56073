"""Small versions of the models in benchmarks/models.py, and the examples that use them."""

import sys
from types import SimpleNamespace

import deploy_compile as dc
import networks
import numpy as np
import onnx
import pytest
from harness import ROOT, model_from, normal, once, ops_on, reference, relative_l2, run
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import quantize_static

pytestmark = once

TOLERANCE = 0.03


@pytest.mark.parametrize("batch", [1, 4])
@pytest.mark.parametrize("name", ["resnet", "mobilenet", "unet", "vit", "whisper_encoder", "detr"])
def test_a_network_is_one_dispatch(check, name, batch):
    check(getattr(networks, name)(batch), tolerance=TOLERANCE, npu_only=True)


def test_a_quantised_resnet(check, tmp_path):
    inputs = {"pixel_values": normal(1, 3, 40, 40)}
    batches = iter([inputs])
    reader = SimpleNamespace(get_next=lambda: next(batches, None))
    onnx.save(networks.resnet(1), tmp_path / "float.onnx")
    quantize_static(tmp_path / "float.onnx", tmp_path / "int8.onnx", reader, per_channel=True)
    check(onnx.load(tmp_path / "int8.onnx"), inputs, tolerance=0.01, npu_only=True)


def test_bert_leaves_only_its_look_up_and_its_mask_to_the_cpu(check):
    lengths = np.array([[24], [1], [9], [17]])
    inputs = {"ids": np.arange(96).reshape(4, 24), "mask": (np.arange(24) < lengths).astype(int)}
    cpu = {"Gather", "Unsqueeze", "Cast", "Sub", "Mul"}
    check(networks.bert(4, 24), inputs, tolerance=TOLERANCE, cpu=cpu)


def test_a_detector_finds_from_none_to_many(device):
    model = networks.yolo(1)
    session = dc.Session(bundle := dc.compile(model), device)
    assert ops_on(bundle, "cpu") <= {"NonMaxSuppression", "Identity"}
    pixels = np.random.default_rng(0).integers(256, size=(1, 32, 32, 3), dtype=np.uint8)
    suppress = model_from("""(float[1,80,4] boxes, float[1,3,80] scores, float[1] threshold)
        => (int64[n,3] found) <int64[1] most = {80}, float[1] overlap = {0.7}> {
        found = NonMaxSuppression <center_point_box = 1> (boxes, scores, most, overlap, threshold)
    }""")
    counts = []
    for threshold in (1.0, 0.6, 0.0):
        inputs = {"pixels": pixels, "threshold": np.float32([threshold])}
        boxes, scores, found = session.run(None, inputs)
        assert session.statistics.dispatches == 1
        for actual, expected in zip((boxes, scores), reference(model, inputs), strict=False):
            assert relative_l2(actual, expected) <= TOLERANCE
        # Untrained scores lie too close together for their order to survive rounding.
        feed = {"boxes": boxes, "scores": scores, "threshold": inputs["threshold"]}
        np.testing.assert_array_equal(found, reference(suppress, feed)[0], strict=True)
        counts.append(len(found))
    assert 0 == counts[0] < counts[1] < counts[2]


def test_a_decoder_keeps_its_cache_on_the_device(device):
    model = networks.decoder(capacity=320)
    state = {f"past.{kind}": f"present.{kind}" for kind in ("key", "value")}
    session = dc.Session(dc.compile(model, state=state), device)
    assert [value.name for value in session.get_inputs()] == ["input_ids", "position_ids"]
    # The late positions are ones that bf16 cannot hold.
    for positions in ([0, 1, 2, 3], [257, 301, 319]):
        session.reset_state()
        cache = [np.zeros((1, 1, 320, networks.HEAD_WIDTH), np.float32)] * 2
        for position in positions:
            step = {
                "input_ids": np.array([[position % 100]]),
                "position_ids": np.array([[position]]),
            }
            (logits,) = session.run(None, step)
            expected, *cache = reference(model, step | dict(zip(state, cache, strict=True)))
            assert session.statistics.dispatches == 1
            assert relative_l2(logits, expected) <= TOLERANCE


def download(repository, name):
    try:
        return hf_hub_download(repository, name)
    except OSError as error:
        pytest.skip(f"{repository} cannot be downloaded: {error}")


def run_example(name, model, folder, *arguments):
    onnx.save(model, folder / "model.onnx")
    return run(sys.executable, ROOT / "examples" / name, folder / "model.onnx", *arguments)


@pytest.fixture
def picture(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(48, 64, 3), dtype=np.uint8)
    pytest.importorskip("PIL.Image").fromarray(pixels).save(tmp_path / "picture.png")
    return tmp_path / "picture.png"


def test_the_classification_example(picture, tmp_path):
    download("microsoft/resnet-50", "config.json")
    model = networks.resnet(1, side=224, classes=1000)
    bias = np.float32(1000 * (np.arange(1000) == 1))
    last = model.graph.initializer[-1]
    last.CopyFrom(onnx.numpy_helper.from_array(bias, last.name))
    assert "goldfish" in run_example("classify_image.py", model, tmp_path, picture).splitlines()[-3]


def test_the_segmentation_example(picture, tmp_path):
    run_example(
        "segment_image.py", networks.unet("batch_size"), tmp_path, picture, tmp_path / "o.png"
    )
    assert pytest.importorskip("PIL.Image").open(tmp_path / "o.png").size == (64, 48)


def test_the_generation_example_stops_when_the_cache_is_full(tmp_path):
    download("HuggingFaceTB/SmolLM2-135M", "tokenizer.json")
    model = networks.decoder(capacity=8, words=2000)
    texts = [run_example("generate_text.py", model, tmp_path, "a a", n).strip() for n in (3, 100)]
    assert texts[1].startswith(texts[0]) and len(texts[1]) > len(texts[0]) > len("a a")
