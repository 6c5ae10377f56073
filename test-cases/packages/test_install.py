"""cmake --install, as an outside project and its users meet it."""

import re

import decoders
import numpy as np
import onnx
import pytest

from support import (
    BARE,
    BUILD,
    STAND_IN,
    application_error,
    assert_stands_alone,
    binaries_in,
    build_application,
    install,
    needs_stand_in,
    run,
    save_model,
)


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    return install(tmp_path_factory.mktemp("runtime") / "prefix", "runtime", "development")


@pytest.fixture(scope="module")
def application(runtime, tmp_path_factory):
    assert_stands_alone(runtime)
    return build_application(runtime, tmp_path_factory.mktemp("application"))


def run_model(command, folder, device):
    inputs = save_model(folder / "model.onnx")
    run(BUILD / "bin/deploy-compile", "model.onnx", cwd=folder)
    assert application_error(command, folder / "model.onnx", inputs, folder, device) < 0.01


def test_the_runtime_has_no_compiler(runtime):
    assert not (runtime / "bin/deploy-compile").exists()
    assert not [path for path in binaries_in(runtime) if b"mlir::" in path.read_bytes()]
    assert (runtime / "share/deploy-compile/licenses/onnxruntime-cpp/PACKAGE").exists()


def test_an_application_runs_a_bundle(application, tmp_path):
    run_model([application], tmp_path, "emulator")


@needs_stand_in
def test_an_application_finds_the_plugin(application, tmp_path):
    run_model([*STAND_IN, application], tmp_path, "npu:0")


def test_an_application_generates_tokens(application, tmp_path):
    model = decoders.fused(decoders.Sizes(layers=1), decoders.Weights())
    onnx.save(model, tmp_path / "model.onnx")
    run(BUILD / "bin/deploy-compile", "model.onnx", "--context=16", cwd=tmp_path)
    options = {"cwd": tmp_path, "env": BARE | {"DEPLOY_DEVICE": "emulator"}}
    tokens = [
        int(word) for word in run(application.with_name("generate"), input="3 4", **options).split()
    ]
    assert len(tokens) == 5
    assert tokens == decoders.reference_logits(model, [3, 4, *tokens]).argmax(axis=1)[1:-1].tolist()


def test_the_installed_compiler_checks_a_model(tmp_path):
    prefix = install(tmp_path / "prefix", "compiler")
    assert_stands_alone(prefix)
    save_model(tmp_path / "model.onnx")
    command = [prefix / "bin/deploy-compile", "model.onnx", "--check"]
    assert "PASS" in run(*command, cwd=tmp_path, env=BARE)


def test_the_runtime_has_a_version_and_exports_only_what_its_headers_declare(runtime):
    library = runtime / "lib/libdeploy-runtime.so"
    assert "[libdeploy-runtime.so.1]" in run("readelf", "--dynamic", library)
    headers = "".join(path.read_text() for path in (runtime / "include").rglob("*.h"))
    symbols = run("nm", "--dynamic", "--defined-only", "--demangle", "-j", library).splitlines()
    symbols = [symbol for symbol in symbols if not symbol.startswith("DEPLOY_RUNTIME")]
    assert len(symbols) > 40
    for symbol in symbols:
        name = re.match(r"deploy::(?:\w+::)*~?(\w+)", symbol)
        assert name and name[1] in headers, symbol


def test_an_application_compiles_and_runs_in_memory(tmp_path):
    prefix = install(tmp_path / "prefix", "runtime", "development", "compiler-library")
    assert_stands_alone(prefix)
    for header in (prefix / "include").rglob("*.h"):
        assert not re.search("mlir|llvm", header.read_text()), header
    build_application(prefix, tmp_path / "build")
    save_model(tmp_path / "model.onnx")
    empty = tmp_path / "empty"
    empty.mkdir()
    options = {"cwd": empty, "env": BARE | {"TMPDIR": str(empty / "absent")}}
    with (tmp_path / "model.onnx").open("rb") as model:
        printed = run(prefix / "bin/in-memory", stdin=model, **options)
    np.testing.assert_allclose(np.float32(printed.split()), np.tanh(range(1, 31)), atol=0.01)
    assert not list(empty.iterdir())
    assert "model: " in run(prefix / "bin/in-memory", input="no model", status=2, **options)
