"""The cache of compiled bundles: what hits, what must not, and what it may remove."""

import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import deploy_compile as dc
import numpy as np
import onnx
import pytest
from harness import model_from, normal, once

pytestmark = once

X = np.ones((1, 64), np.float32)


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DEPLOY_CACHE_DIR", str(tmp_path / "cache"))


def adder(value, rows=1):
    text = f"(float[{rows},64] x) => (float[{rows},64] y) {{ [add] y = Add(x, w) }}"
    return model_from(text, w=np.full(64, value, np.float32))


def added(bundle):
    return dc.Session(bundle, "emulator").run(None, {"x": X})[0][0, 0] - 1


def entries():
    return sorted(dc.cache_folder().glob("*.npu"))


def test_the_second_compile_is_a_copy():
    first, stages = dc.compile(adder(2), output="first.npu"), []
    onnx.save(adder(2), "model.onnx")
    second = dc.compile("model.onnx", progress=lambda stage, _: stages.append(stage))
    assert (first.from_cache, second.from_cache, stages) == (False, True, [])
    assert second.manifest == first.manifest
    (second.path / "constants.bin").write_bytes(b"spoilt")
    assert added(dc.compile(adder(2))) == 2
    dc.clear_cache()
    assert not entries() and added(first) == 2


def test_it_can_be_bypassed():
    dc.compile(adder(2), cache=False)
    assert not Path("cache").exists()
    dc.compile(adder(2))
    assert not dc.compile(adder(2), cache=False).from_cache


def test_every_option_counts():
    model = adder(2, rows="n")
    choices = [
        {"dims": {"n": 2}},
        {"dims": {"n": [1, 2]}},
        {"dims": None, "shapes": {"x": (1, 64)}},
        {"dims": None, "freeze": {"x": X}},
        {"dims": None, "freeze": {"x": normal(2, 64)}},
        {"precision": "high"},
        {"precise": "add"},
        {"cpu": "add"},
        {"npu_only": True},
        {"longest_dispatch_us": 7},
        {},
    ]
    for is_known in (False, True):
        for options in choices:
            assert dc.compile(model, **{"dims": {"n": 1}} | options).from_cache == is_known, options


def test_the_compilers_version_counts(monkeypatch):
    dc.compile(adder(2))
    monkeypatch.setattr(dc._native, "version", "99.0")
    monkeypatch.setattr(dc._cache, "_compiler_identity", dc._cache._compiler_identity.__wrapped__)
    assert not dc.compile(adder(2)).from_cache


@pytest.mark.parametrize("external", [False, True])
def test_weights_count_by_content_and_not_by_date(external):
    for value, is_known in [(2, False), (3, False), (2, True)]:
        Path("weights").unlink(missing_ok=True)
        settings = {"save_as_external_data": external, "location": "weights", "size_threshold": 0}
        onnx.save(adder(value), "model.onnx", **settings)
        for file in Path().iterdir():
            os.utime(file, (0, 0))
        bundle = dc.compile("model.onnx")
        assert (added(bundle), bundle.from_cache) == (value, is_known)


def test_a_model_that_changes_meanwhile_is_not_kept():
    onnx.save(adder(2), "model.onnx")

    def replace(stage, fraction):
        if fraction == 0:
            onnx.save(adder(3), "model.onnx")
            os.utime("model.onnx", (0, 0))

    dc.compile("model.onnx", progress=replace)
    assert added(dc.compile(adder(2))) == 2


def test_the_choice_of_precision_is_kept_for_its_samples():
    def choose(x):
        stages = set()
        bundle = dc.compile(
            adder(0.5),
            precision="auto",
            inputs={"x": x},
            tolerance=1e-4,
            progress=lambda stage, _: stages.add(stage),
        )
        return bundle.manifest["options"]["precise"], stages

    (nodes, stages), (same_nodes, fewer_stages) = choose(normal(1, 64)), choose(normal(1, 64))
    assert nodes == same_nodes == ["add"]
    assert fewer_stages == {"running ONNX Runtime", "running the bundle"} < stages
    assert choose(np.round(normal(1, 64)))[0] == []


@pytest.mark.parametrize("file", ["constants.bin", "manifest.json"])
def test_a_damaged_entry_is_made_again(file):
    dc.compile(adder(2))
    (entries()[0] / file).write_bytes(b"damaged")
    bundle = dc.compile(adder(2))
    assert not bundle.from_cache and added(bundle) == 2
    assert dc.compile(adder(2)).from_cache


def test_an_entry_whose_manifest_is_valid_but_changed_is_made_again():
    model = model_from("(float[8,64] x) => (float[8,64] y) { y = Neg(x) }")
    original = dc.compile(model).manifest
    path = entries()[0] / "manifest.json"
    changed, count = re.subn(r'("strides": *\[\s*)64', r"\g<1>32", path.read_text(), count=1)
    assert count == 1
    path.write_text(changed)
    bundle = dc.compile(model)
    assert not bundle.from_cache and bundle.manifest == original
    assert dc.compile(model).from_cache


def test_a_cache_that_cannot_be_written_only_warns():
    Path("cache").write_text("a file")
    with pytest.warns(RuntimeWarning, match="DEPLOY_CACHE_DIR"):
        assert added(dc.compile(adder(2))) == 2


def test_the_least_recently_used_go_and_nothing_else(monkeypatch):
    monkeypatch.setenv("DEPLOY_CACHE_MB", "1")
    dc.compile(adder(2))
    (kept,) = entries()
    old = shutil.copytree(kept, kept.with_stem("0" * 64))
    foreign = shutil.copytree(kept, kept.with_stem("mine"))
    for age, entry in enumerate([foreign, kept, old]):
        (entry / "padding").write_bytes(bytes(600_000))
        os.utime(entry, (age, age))
    assert dc.compile(adder(2)).from_cache
    dc.compile(adder(3))
    assert kept.exists() and not old.exists() and len(entries()) == 3
    dc.clear_cache()
    assert entries() == [foreign]


def test_many_may_fill_one_entry_at_once():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: added(dc.compile(adder(2))), range(8))) == [2] * 8
    assert len(list(dc.cache_folder().iterdir())) == 1


def test_clearing_removes_what_a_killed_compile_left():
    dc.compile(adder(2))
    for name in (f".{'0' * 64}.npu.partial-a1b2c3", ".deploy-a1b2c3"):
        shutil.copytree(entries()[0], dc.cache_folder() / name)
    dc.clear_cache()
    assert not list(dc.cache_folder().iterdir())
