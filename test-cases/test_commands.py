"""The two commands as a user types them: checking, bad input, test folders and raw designs."""

import contextlib
import json
import os
import pty
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from harness import BUILD, ROOT, folder_from_environment, model_from, normal, once, relative_l2, run

RELU = model_from("(float[batch,8] x) => (float[batch,8] y) { y = Relu(x) }")
ONNX_TESTS = Path(onnx.__file__).parent / "backend/test/data/node"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_check_makes_valid_token_ids_and_a_float32_reference():
    text = """(int64[2,9] ids) => (bfloat16[2,9,16] y) {
        flat = Identity(ids)
        rows = Gather(table, flat)
        y = MatMul(rows, w)
    }"""
    weights = {"table": normal(3, 32), "w": normal(32, 16)}
    narrow = {name: value.astype(ml_dtypes.bfloat16) for name, value in weights.items()}
    onnx.save(model_from(text, **narrow), "model.onnx")
    assert "PASS" in run("deploy-compile", "model.onnx", "--check")
    assert "FAIL" in run("deploy-compile", "model.onnx", "--check", "--tolerance=1e-6", status=1)
    assert {"network.xclbin", "manifest.json", "host"} <= {
        p.name for p in Path("model.npu").iterdir()
    }


def test_check_finds_inputs_in_the_domain_and_pools_small_outputs():
    text = "(float[1,40] x) => (float[1,1] y) { l = Log(x)\n y = MatMul(l, w) }"
    onnx.save(model_from(text, w=normal(40, 1)), "model.onnx")
    assert "16 sets of generated inputs" in run("deploy-compile", "model.onnx", "--check")


@once
@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (None, "model.onnx"),
        (b"", "empty"),
        (RELU.SerializeToString()[:40], "model.onnx"),
        (b"\x89PNG not a model", "ONNX"),
        (RELU.SerializeToString(), "--dim batch="),
    ],
    ids=["missing", "empty", "truncated", "not ONNX", "symbolic size"],
)
def test_a_bad_model_gets_one_message_and_leaves_nothing(tmp_path, contents, cause):
    if contents is not None:
        Path("model.onnx").write_bytes(contents)
    message = run("deploy-compile", "model.onnx", status=2)
    assert cause in message and len(message.splitlines()) == 1
    assert {path.name for path in tmp_path.iterdir()} <= {"model.onnx"}


@once
@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["--nonsense"],
        ["absent.npu"],
        ["."],
        ["-t", "."],
        [".", "--device", "gpu"],
        ["--raw", "a", "b", "--out", "c"],
    ],
    ids=" ".join,
)
def test_bad_usage(arguments):
    assert "error" in run("deploy-run", *arguments, status=2)


@once
@pytest.mark.parametrize("program", ["deploy-compile", "deploy-run"])
def test_help_has_examples_that_use_real_flags(program):
    options, examples = run(program, "--help").split("Examples:")
    used = set(re.findall(r" (--[\w-]+)", examples))
    assert len(used) > 3 and used <= set(re.findall(r"--[\w-]+", options))
    assert re.fullmatch(rf"{program} \d+\.\d+\.\d+\n", run(program, "--version"))


@once
def test_the_page_on_commands_has_every_flag_and_no_other():
    def flags_in(text):
        return set(re.findall(r"--[a-z][\w-]+", text))

    page = (ROOT / "docs/commands.md").read_text().partition("## ./dev")[0]
    assert flags_in(page) == flags_in(run("deploy-compile", "-h") + run("deploy-run", "-h"))


@once
@pytest.mark.parametrize(
    ("command", "suggestion"),
    [
        ("deploy-compile model.onnx --chekc --seed 1", "--check?"),
        ("deploy-compile model.onnx --prec high", "--precision?"),
        ("deploy-compile model.onnx --shape pixles=1x8", '"pixels"?'),
        ("deploy-compile model.onnx --dim Batch=1", '"batch"?'),
        ("deploy-compile model.onnx --dim batch=1 --cpu relu", '"Relu"?'),
        ("deploy-compile model.onnx --dim batch=1 --precision Ad=high", '"Add"?'),
        ("deploy-compile model.onnx --dim batch=1 --state offest=y", '"offset"?'),
        ("deploy-run model.npu --input in.npz", "--inputs?"),
        ("deploy-run model.npu --devise=emulator", "--device?"),
        ("deploy-run model.npu --inputs in.npz", '"pixels" by "pixel"?'),
        ("deploy-compile model.onnx --shape mask=1x8", None),
        ("deploy-run model.npu --verbose", None),
    ],
)
def test_a_mistyped_name_gets_a_suggestion(command, suggestion):
    text = """(float[batch,8] pixels, float[batch,8] offset) => (float[batch,8] y) {
        sum = Add(pixels, offset)
        y = Relu(sum)
    }"""
    onnx.save(model_from(text), "model.onnx")
    np.savez("in.npz", pixel=normal(1, 8), offset=normal(1, 8))
    if command.endswith("--inputs in.npz"):
        run("deploy-compile", "model.onnx", "--dim=batch=1")
    message = run(*command.split(), status=2)
    assert message.partition("did you mean ")[2].strip() == (suggestion or "")


@once
@pytest.mark.parametrize("limit", ["nan", "-1", "tight"])
def test_a_tolerance_must_be_a_number(limit):
    assert "0 or more" in run("deploy-run", "model.npu", f"--tolerance={limit}", status=2)


def run_on_a_terminal(program, *arguments):
    """Returns the standard output, and what the terminal got from the standard error."""
    terminal, errors = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "DEPLOY_DEVICE": "emulator"}
    command = [BUILD / "bin" / program, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, env=environment) as child:
        os.close(errors)
        shown = b""
        # Reading fails once the program has closed its end.
        with os.fdopen(terminal, "rb", buffering=0) as screen, contextlib.suppress(OSError):
            while part := screen.read(4096):
                shown += part
        printed = child.stdout.read()
    assert child.returncode == 0
    return printed.decode(), shown.decode()


@once
def test_progress_shows_only_on_a_terminal_and_quiet_hides_it():
    onnx.save(RELU, "model.onnx")
    erase = "\r\x1b[K"
    for command, activity, quiet in [
        (["deploy-compile", "model.onnx", "--dim=batch=2"], "%", ""),
        (["deploy-run", "model.npu"], "running on emulator", "device: emulator\n"),
    ]:
        printed, shown = run_on_a_terminal(*command)
        assert activity in shown and shown.endswith(erase) and "\n" not in shown
        assert run(*command, env={"DEPLOY_DEVICE": "emulator"}) == printed
        assert run_on_a_terminal(*command, "--quiet") == (quiet, "")


@once
def test_the_summary_says_what_runs_where_and_what_to_type_next():
    text = """(float[4,64] x) => (float[4,64] y) {
        [product] p = MatMul(x, w)
        [last] y = Relu(p)
    }"""
    onnx.save(model_from(text, w=normal(64, 64)), "my model.onnx")
    summary = run("deploy-compile", "my model.onnx", "--cpu", "last")
    assert "1 on the NPU, 1 on the CPU" in summary
    assert 'on the CPU: Relu "last"\n    because --cpu asks for it' in summary
    assert re.search(r"an estimated [\d.]+ ms", summary) and "KiB of weights" in summary
    commands = re.findall(r"^.* it with: (.*)$", summary, re.MULTILINE)
    assert [command.split()[0] for command in commands] == ["deploy-compile", "deploy-run"]
    assert "PASS" in run(*shlex.split(commands[0])) and "--cpu last" in commands[0]
    assert "1 dispatch" in run(*shlex.split(commands[1]))


@pytest.mark.parametrize(
    "folder",
    [
        "BF16/Add/Regular",
        "FP32/Add/Regular",
        "FP32/Add/Large",
        "FP32/GEMM/Regular",
        "FP32/GEMM/NoBias",
        "FP32/MatMul",
        "FP32/GELU",
        "FP32/LayerNorm",
        "FP32/Softmax/Regular",
        "FP32/Transpose",
        "FP32/Reshape/SkipConnection",
    ],
)
def test_deeploy_folder(folder):
    path = folder_from_environment("DEEPLOY_CASES") / "Kernels" / folder
    is_bf16 = folder.startswith("BF16")
    printed = run(
        "deploy-run", "-t", path, "--npu-only", *([] if is_bf16 else ["--tolerance=0.02"])
    )
    assert "1 dispatch" in printed
    assert ("1 ULP" in printed) == is_bf16


def test_a_folder_with_deeploys_quirks():
    text = "(bfloat16[2,64] a, bfloat16[2,64] b) => (bfloat16[2,64] y) { y = Add(a, b) }"
    onnx.save(model_from(text), "network.onnx")
    a, b = normal(128), normal(128, seed=1).astype(np.float64)
    np.savez("inputs.npz", a, b, a)
    np.savez("outputs.npz", a=a + b)
    assert "1 ULP" in run("deploy-run", "-t", ".", "--npu-only")
    np.savez("outputs.npz", a=a - b)
    run("deploy-run", "-t", ".", "absent", status=1)


def test_onnx_folders():
    names = ["add_bcast", "reshape_reordered_all_dims", "reduce_sum_keepdims_random", "top_k"]
    assert "4 of 4" in run("deploy-run", "-t", *(ONNX_TESTS / f"test_{name}" for name in names))
    assert "REFUSED" in run("deploy-run", "-t", ONNX_TESTS / "test_top_k", "--npu-only", status=2)

    shutil.copytree(ONNX_TESTS / "test_add", "wrong")
    shutil.copy("wrong/test_data_set_0/input_0.pb", "wrong/test_data_set_0/output_0.pb")
    assert "FAIL" in run("deploy-run", "-t", "wrong", status=1)


def run_public_binary(case, inputs, result):
    """Returns an array like `result`, from a design that other people's tools built."""
    folder = folder_from_environment("XDNA_BINARIES") / case
    design = next(folder.glob("design.*"))
    buffers = []
    for index, array in enumerate(inputs):
        array.tofile(f"in{index}.bin")
        buffers += ["--in", f"in{index}.bin"]
    buffers += ["--out", f"out.bin:{result.nbytes}"]
    run("deploy-run", "--raw", design, folder / "insts.bin", *buffers, "--json", "run.json")
    assert json.loads(Path("run.json").read_text())["dispatches"] == 1
    return np.fromfile("out.bin", result.dtype).reshape(result.shape)


def test_raw_reciprocal():
    x = np.random.default_rng(0).uniform(1, 10, 65536).astype(np.float32)
    np.testing.assert_allclose(run_public_binary("air_reciprocal_f32", [x], x), 1 / x, rtol=1e-5)


def test_raw_multiply_from_a_bare_pdi():
    x, y = normal(32768), normal(32768, seed=1)
    np.testing.assert_allclose(run_public_binary("triton_mul_f32", [x, y], x), x * y, rtol=0.03)


@pytest.mark.parametrize("cores", [8, 32])
def test_raw_int8_product(cores):
    random = np.random.default_rng(cores)
    a, b = (random.integers(-128, 128, shape, np.int8) for shape in [(128, 2048), (2048, 1024)])
    exact = (a.astype(np.float64) @ b).astype(np.int32)
    found = run_public_binary(f"i8gemm_{cores}core_128x2048x1024", [a, b], exact)
    np.testing.assert_array_equal(found, exact)


def test_raw_bfp16_product():
    a, b = (normal(512, 8192, seed=seed).astype(ml_dtypes.bfloat16) for seed in (0, 1))
    exact = a.astype(np.float32) @ b.astype(np.float32).T
    assert (
        relative_l2(run_public_binary("bfp16gemm_peano_512x8192x512", [a, b], exact), exact) < 0.03
    )


@once
def test_emitting_to_a_full_disk_fails():
    onnx.save(RELU, "model.onnx")
    command = [BUILD / "bin/deploy-compile", "model.onnx", "--dim=batch=1", "--emit=nn"]
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 2 and "disk full" in result.stderr


def test_a_bundle_in_the_working_folder_can_be_checked():
    onnx.save(RELU, "model.onnx")
    Path("here").mkdir()
    arguments = ["../model.onnx", "--dim=batch=1", "-o", ".", "--check"]
    assert "PASS" in run("deploy-compile", *arguments, cwd="here")


@once
def test_a_model_in_text_may_have_a_byte_order_mark():
    Path("model.onnxtxt").write_text(onnx.printer.to_text(RELU), "utf-8-sig")
    assert "PASS" in run("deploy-compile", "model.onnxtxt", "--dim=batch=1", "--check")


@once
def test_the_summary_says_what_the_npu_gains():
    text = "(float[64,256] x) => (y) { [first] a = MatMul(x, w)  y = MatMul(a, w) }"
    onnx.save(model_from(text, w=normal(256, 256)), "model.onnx")
    whole, half, none = (
        run("deploy-compile", "model.onnx", *flags)
        for flags in ([], ["--cpu=first"], ["--cpu=MatMul"])
    )
    assert "100% on the NPU" in whole and "warning" not in whole and "leaves out" not in whole
    assert "50% on the NPU" in half and "leaves out heavy work" in half
    assert "warning: nothing runs on the NPU" in none
    onnx.save(RELU, "model.onnx")
    assert "warning: the launch alone" in run("deploy-compile", "model.onnx", "--dim=batch=1")
