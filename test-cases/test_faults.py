"""An emulator fault reaches the user with its tile, its address and its ONNX node."""

import hashlib
import json
import re
import struct

import deploy_compile as dc
import numpy as np
import pytest
from harness import model_from, normal, once, run

pytestmark = once

ADDRESS_PATCH = struct.pack("<II", 0x81, 48)
PATCH_BUFFER, PATCH_OFFSET = 32, 40
OUTPUTS = 1


@pytest.fixture
def bundle(tmp_path):
    model = model_from(
        "(float[32,64] x) => (float[32,64] y) { h = MatMul(x, w) y = MatMul(h, w) }",
        w=normal(64, 64),
    )
    model.graph.node[0].name, model.graph.node[1].name = "first", "second"
    return dc.compile(model, output=tmp_path / "model.npu").path


def fault_after_damage(bundle, pattern, damage):
    """Changes a file and its digest, and returns what deploy-run prints."""
    (file,) = bundle.glob(pattern)
    contents = bytearray(file.read_bytes())
    damage(contents)
    file.write_bytes(contents)
    manifest = json.loads((bundle / "manifest.json").read_text())
    manifest["sha256"][file.name] = hashlib.sha256(contents).hexdigest()
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    inputs = bundle.parent / "inputs.npz"
    np.savez(inputs, x=normal(32, 64))
    return run("deploy-run", bundle, "--inputs", inputs, "--device", "emulator", status=3)


def test_a_transfer_outside_its_buffer(bundle):
    def move_the_output(stream):
        for patch in re.finditer(re.escape(ADDRESS_PATCH), bytes(stream)):
            if stream[patch.start() + PATCH_BUFFER] == OUTPUTS:
                struct.pack_into("<I", stream, patch.start() + PATCH_OFFSET, 1 << 30)

    message = fault_after_damage(bundle, "stream*.bin", move_the_output)
    assert re.search(r'ONNX nodes "second"\): shim \(\d,0\), address 0x1d\w+, .*buffer 1', message)


def test_a_core_that_jumps_astray(bundle):
    def spoil_the_scripts(constants):
        constants[:] = struct.pack("<I", 2) * (len(constants) // 4)

    message = fault_after_damage(bundle, "constants*.bin", spoil_the_scripts)
    assert re.search(r'in layer "first" .*: core tile \(\d,\d\), address 0x\w+, .*align', message)
