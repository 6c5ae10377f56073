"""Decoders in each exporter's form, with their cache on the device."""

import itertools
import re

import decoders
import deploy_compile as dc
import numpy as np
import onnx
import pytest
from decoders import Sizes, Weights
from harness import ON_STAND_IN, check_with_xrt_tools, model_from, normal, once, relative_l2, run

TOKENS = np.random.default_rng(0).integers(0, Sizes().vocabulary, 512).tolist()
ONE_LAYER = Sizes(layers=1)

FORMS = {
    "builder": decoders.fused,
    "builder in floats": lambda: decoders.fused(ONE_LAYER, Weights()),
    "builder in f16": lambda: decoders.fused(ONE_LAYER, dtype=np.float16, rotary_interleaved=1),
    "window and cap": lambda: decoders.fused(
        ONE_LAYER, Weights(8, 64, True), packed=False, local_window_size=5, softcap=2.0
    ),
    "norms of heads": lambda: decoders.fused(
        Sizes(layers=1, head=128), Weights(4, 16, True), Weights(4), head_norms=True
    ),
    "some lanes turn": lambda: decoders.fused(Sizes(layers=1, head=48), turned_lanes=32),
    "basic ops": decoders.plain,
    "basic ops in f16": lambda: decoders.plain(ONE_LAYER, dtype=np.float16),
    "f16 with a softmax in f32": lambda: decoders.plain(ONE_LAYER, dtype=np.float16, widens=True),
    "dequantized": lambda: decoders.plain(ONE_LAYER, Weights(4, dequantize=True), window=7),
    "the standard's op": lambda: decoders.plain(Sizes(layers=1, shared_heads=1), standard=True),
    "odd heads": lambda: decoders.plain(Sizes(layers=1, heads=3, shared_heads=3, head=20)),
    "wide heads": lambda: decoders.fused(Sizes(layers=1, head=256, positions=4096), softcap=5.0),
    "a bias": lambda: decoders.plain(Sizes(layers=1, head=64), biased=True),
    "interleaved": lambda: decoders.fused(
        Sizes(layers=1, head=128, positions=4096), rotary_interleaved=1
    ),
}


def feed_up_to(generator, ends):
    starts = [len(generator.tokens), *ends]
    return np.array([generator.feed(TOKENS[a:b]) for a, b in itertools.pairwise(starts)])


def check_logits(actual, expected):
    assert max(map(relative_l2, actual, expected)) < 0.02
    ours, theirs = (x - np.logaddexp.reduce(x, axis=1, keepdims=True) for x in (actual, expected))
    assert (np.exp(theirs) * (theirs - ours)).sum(axis=1).mean() < 0.002


@pytest.mark.parametrize("form", FORMS)
def test_each_form(form, device, jittery_emulator):
    model, ends = FORMS[form](), [1, 2, 40, 41, 384, 385, 511, 512]
    bundle = dc.compile(model, context=512)
    generator = dc.Generator(bundle, device)
    logits = feed_up_to(generator, ends)
    check_logits(logits, decoders.reference_logits(model, TOKENS)[np.array(ends) - 1])
    assert generator.statistics.dispatches == 1
    if ON_STAND_IN:
        check_with_xrt_tools(bundle)
    elif device.is_emulator:
        jittered = feed_up_to(dc.Generator(bundle, jittery_emulator), ends)
        assert jittered.tobytes() == logits.tobytes()


@pytest.mark.parametrize(
    "options", [{"precision": "high"}, {"precision": "fast"}, {"conservative": True}], ids=str
)
def test_other_options(options, device):
    model, ends = decoders.fused(ONE_LAYER), [70, 71]
    generator = dc.Generator(dc.compile(model, context=100, **options), device)
    expected = decoders.reference_logits(model, TOKENS[:71])[-2:]
    assert relative_l2(feed_up_to(generator, ends), expected) < 0.03


def test_a_merged_file(device):
    model = decoders.plain(ONE_LAYER)
    generator = dc.Generator(dc.compile(decoders.merged(model, model), context=64), device)
    check_logits(feed_up_to(generator, [9, 10]), decoders.reference_logits(model, TOKENS[:10])[-2:])


@pytest.fixture(scope="module")
def model():
    return decoders.fused(Sizes(layers=1, positions=8192))


@pytest.fixture(scope="module")
def bundle(model):
    return dc.compile(model, context=300)


@pytest.fixture
def generator(bundle, device):
    with dc.Generator(bundle, device) as opened:
        yield opened


def test_a_long_context_costs_what_is_in_use(model, generator, device):
    long = dc.Generator(dc.compile(model, context=8192), device)
    tokens = TOKENS * 9
    check_logits(long.feed(tokens)[None], decoders.reference_logits(model, tokens)[-1:])
    long.feed([1])
    late = long.statistics
    long.rewind(len(long.tokens) - 20)
    generator.feed(tokens[:20])
    assert relative_l2(long.feed([1]), generator.feed([1])) < 0.01
    if late.time_is_estimate:
        assert long.statistics.time_us < 1.05 * generator.statistics.time_us < late.time_us


@once
@pytest.mark.parametrize("precision", ["default", "high"])
@pytest.mark.parametrize("form", ["odd heads", "wide heads", "a bias", "interleaved"])
def test_an_unusual_head_costs_what_is_in_use(form, precision):
    def microseconds(context):
        bundle = dc.compile(FORMS[form](), context=context, precision=precision)
        generator = dc.Generator(bundle, "emulator")
        generator.feed([1])
        return generator.statistics.time_us

    # A capacity may get another tiling, but no more of it is read.
    small, middle, large = map(microseconds, (384, 1024, 4096))
    assert large < 1.02 * middle and large < 1.12 * small


@once
@pytest.mark.parametrize(("weights", "most"), [(Weights(4), 0.7), (Weights(), 2)], ids=str)
def test_there_is_one_copy_of_the_weights(weights, most):
    sizes = Sizes(layers=1, width=512, hidden=4096)
    bundle = dc.compile(decoders.fused(sizes, weights), context=512)
    constants = bundle.path / "constants.bin"
    assert constants.stat().st_size < most * (3 * sizes.hidden + 1024) * sizes.width


def test_only_a_single_token_computes_logits(bundle, device):
    session = dc.Session(bundle, device)
    for count, outputs in [(32, 0), (1, 1)]:
        assert len(session.run(None, {"input_ids": [TOKENS[:count]], "past_length": 0})) == outputs


def test_rewinding_forgets(generator):
    generator.feed(TOKENS[:50])
    first = generator.feed([7])
    generator.feed(TOKENS[100:200])
    generator.rewind(101)
    assert generator.tokens == TOKENS[:50]
    assert generator.feed([7]).tobytes() == first.tobytes()
    generator.reset()
    assert generator.tokens == []


def test_generating_takes_the_likeliest_and_stops(generator):
    tokens = list(generator.generate(TOKENS[:5], 6))
    assert generator.tokens == TOKENS[:5] + tokens
    generator.reset()
    steps = [generator.feed(TOKENS[:5]), *(generator.feed([token]) for token in tokens[:-1])]
    assert [logits.argmax() for logits in steps] == tokens

    generator.reset()
    before = tokens[: tokens.index(tokens[3])]
    assert list(generator.generate(TOKENS[:5], end_tokens=[tokens[3]])) == before
    generator.reset()
    assert next(generator.generate(TOKENS[:5], suppress=[tokens[0]])) != tokens[0]


def test_a_seed_decides_the_draws(generator):
    def draw(**options):
        generator.reset()
        return list(generator.generate([1], 8, **options))

    assert draw(temperature=2, seed=1) == draw(temperature=2, seed=1) != draw(temperature=2, seed=2)
    assert draw(temperature=2, top_k=1) == draw(temperature=2, top_p=1e-6) == draw()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: g.feed([]), "the prompt is empty"),
        (lambda g: g.feed([1, 320]), "320 is outside the vocabulary"),
        (lambda g: g.feed([-1]), "-1 is outside the vocabulary"),
        (lambda g: g.feed([1] * 298), "the context is full"),
        (lambda g: g.generate([1], temperature=-1), "temperature"),
        (lambda g: g.rewind(4), "cannot rewind 4"),
        (lambda g: g.encode({}), "no encoder"),
    ],
)
def test_an_error_leaves_the_conversation(generator, call, message):
    generator.feed([5, 6, 7])
    expected = generator.feed([8])
    generator.rewind(1)
    with pytest.raises(dc.InputError, match=message):
        call(generator)
    assert generator.tokens == [5, 6, 7]
    assert generator.feed([8]).tobytes() == expected.tobytes()


def test_a_generation_ends_with_the_context(generator):
    stream = generator.generate(TOKENS[:298])
    tokens = [next(stream), next(stream)]
    with pytest.raises(dc.InputError, match="the context is full"):
        next(stream)
    assert generator.tokens == TOKENS[:298] + tokens


@pytest.mark.parametrize("name", ["decoder_model_merged", "decoder_with_past_model"])
def test_an_encoder_and_its_decoder(name, tmp_path, device):
    first, later = (decoders.cross_decoder(Sizes(), has_past) for has_past in (False, True))
    encoder = decoders.encoder(Sizes(), frames=50)
    onnx.save(first, tmp_path / "decoder_model.onnx")
    onnx.save(later, tmp_path / "decoder_with_past_model.onnx")
    onnx.save(decoders.merged(first, later), tmp_path / "decoder_model_merged.onnx")
    with pytest.raises(dc.InputError, match=r"needs .encoder_model\.onnx. beside it"):
        dc.compile(tmp_path / f"{name}.onnx", context=32)

    onnx.save(encoder, tmp_path / "encoder_model.onnx")
    generator = dc.Generator(dc.compile(tmp_path / f"{name}.onnx", context=32), device)
    layers = run("deploy-compile", tmp_path / f"{name}.onnx", "--context=32", "--emit=layers")
    assert re.search(r"array\.attend .* precise", layers)
    with pytest.raises(dc.InputError, match="with encode"):
        generator.feed([1])
    for seed in range(2):
        features = {"input_features": normal(1, 50, 128, seed=seed)}
        (hidden,) = decoders.open_reference(encoder).run(None, features)
        inputs = {"input_ids": np.array([TOKENS[:5]]), "encoder_hidden_states": hidden}
        expected = decoders.open_reference(first).run(["logits"], inputs)[0][0]
        generator.encode(features)
        check_logits(feed_up_to(generator, [3, 4, 5]), expected[2:])


def test_the_check_reports_tokens(model, tmp_path):
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True)
    printed = run("deploy-compile", tmp_path / "model.onnx", "--context", 64, "--check")
    agreeing, divergence = re.search(r"(\d) of 8 next tokens agree.* is ([\d.]+)", printed).groups()
    assert "PASS" in printed and int(agreeing) >= 7 and float(divergence) < 0.002


@once
@pytest.mark.parametrize("form", ["builder", "basic ops"])
def test_a_decoder_suggests_a_context(form):
    with pytest.raises(dc.InputError, match="context"):
        dc.compile(FORMS[form]())


@once
def test_what_is_no_decoder():
    embedding = model_from(
        "(int64[b,t] input_ids) => (float[b,t,8] logits) { logits = Gather(w, input_ids) }",
        w=normal(8, 8),
    )
    with pytest.raises(dc.InputError, match=r"no key-value cache.*GroupQueryAttention"):
        dc.compile(embedding, context=64)
    relu = model_from("(float[4] x) => (float[4] y) { y = Relu(x) }")
    with pytest.raises(dc.InputError, match="input_ids"):
        dc.compile(relu, context=64)
    with pytest.raises(dc.InputError, match="no decoder's bundle"):
        dc.Generator(dc.compile(relu))


@once
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"context": 0}, "takes"),
        ({"context": 2048}, "only 1024 positions"),
        ({"context": 64, "dims": {"batch": 2}}, "excludes"),
    ],
)
def test_contexts_that_cannot_be(options, message):
    with pytest.raises(dc.InputError, match=message):
        dc.compile(decoders.fused(ONE_LAYER), **options)
