"""Builds each kind of host code as its user would, and runs it through XRT."""

import deploy_compile as dc
import numpy as np
from harness import (
    build_host_code,
    model_from,
    needs_stand_in,
    normal,
    random_inputs,
    reference,
    run,
)

pytestmark = needs_stand_in


def run_host_code(model, folder, **options):
    program = build_host_code(dc.compile(model, output=folder / "model.npu", **options))
    inputs = random_inputs(model)
    outputs = dict(zip((o.name for o in model.graph.output), reference(model, inputs), strict=True))
    total = sum(output.size for output in outputs.values())
    files = [folder / "in.npz", folder / "out.npz"]
    np.savez(files[0], **inputs)
    np.savez(files[1], **outputs)
    assert f"Errors: 0 out of {total}\n" in run(program, *files)

    next(iter(outputs.values())).flat[3] += 5
    np.savez(files[1], **outputs)
    assert "Errors: 0 " not in run(program, *files, status=1)
    # It never falls back to the emulator.
    run(program, *files, env={"DEPLOY_STANDIN_ROOT": str(folder)}, status=3)
    return program


def test_a_model_on_the_npu_needs_only_xrt(tmp_path):
    text = """(float[5,12] a, float[5,12] b, int32[7] c, bool[5,1] d)
              => (float[5,9] e, int32[7] f, int64[2] g, float[5,12] a) {
        sum = Where(d, a, b)
        e = MatMul(sum, w)
        f = Neg(c)
        g = Shape(a)
    }"""
    model = model_from(text, w=normal(12, 9))
    hostile = {
        "a": "a.b",
        "b": "a_b",
        "c": "1234",
        "d": "int",
        "e": "gpu_0/out:0",
        "f": '*/ "@RUN@\\é',
    }
    for value in [*model.graph.input, *model.graph.output]:
        value.name = hostile.get(value.name, value.name)
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = [hostile.get(name, name) for name in names]
    program = run_host_code(model, tmp_path, npu_only=True)
    assert b"libdeploy" not in program.read_bytes()


def test_a_model_with_a_cpu_segment_links_the_runtime(tmp_path):
    text = "(float[6,30] x) => (float[6,30] y) { angles = Atan(x)\n y = Tanh(angles) }"
    run_host_code(model_from(text), tmp_path)


def test_host_code_gives_the_verdicts_of_the_check(tmp_path):
    """One small channel is far off, which the tensor's whole error would hide."""
    scales = np.float32([100, 100, 100, 1])
    model = model_from("(float[64,4] x) => (float[64,4] y) { y = Mul(x, s) }", s=scales)
    bundle = dc.compile(model, output=tmp_path / "model.npu")
    program = build_host_code(bundle)
    x = normal(64, 4)
    files = [tmp_path / "in.npz", tmp_path / "out.npz"]
    np.savez(files[0], x=x)
    for factor, status in [(1.1, 0), (3, 1)]:
        np.savez(files[1], y=x * scales * np.float32([1, 1, 1, factor]))
        flags = ["--inputs", files[0], "--expect", files[1]]
        outputs = (
            run(program, *files, status=status),
            run("deploy-run", bundle.path, *flags, status=status),
        )
        assert [("index 3 of axis 1 is off" in text) for text in outputs] == [bool(status)] * 2
