"""Fixtures. Every suite takes its device from DEPLOY_DEVICE, and all share it."""

import shlex
import sys

import deploy_compile as dc
import numpy as np
import pytest

pytest.register_assert_rewrite("harness")
import harness  # noqa: E402


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(specs):
    """Each worker is a process of its own, and must be able to load XRT too."""
    for spec in specs:
        spec.python = shlex.join(map(str, [*harness.LAUNCHER, sys.executable]))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """No test, and no program that one starts, reads or fills the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DEPLOY_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def device():
    return dc.Device()


@pytest.fixture(scope="session")
def jittery_emulator():
    return dc.Device("emulator", jitter=1)


def bits(outputs):
    return [output.tobytes() for output in outputs]


@pytest.fixture
def execute(device, jittery_emulator):
    """Compiles a model and returns its outputs, after the checks that hold for every model."""

    def execute(model, inputs, cpu=(), dispatches=1, **options):
        bundle = dc.compile(model, **options)
        assert harness.ops_on(bundle, "cpu") == set(cpu)
        session = dc.Session(bundle, device)
        outputs = session.run(None, inputs)
        assert session.statistics.dispatches == dispatches

        assert bits(session.run(None, inputs)) == bits(outputs), "a second dispatch differs"
        if harness.ON_STAND_IN and dispatches:
            harness.check_with_xrt_tools(bundle)
        elif device.is_emulator:
            assert bits(dc.Session(bundle, jittery_emulator).run(None, inputs)) == bits(outputs)
        # Once another session has had the array, the device configures it afresh.
        assert bits(dc.Session(bundle, device).run(None, inputs)) == bits(outputs)
        assert bits(session.run(None, inputs)) == bits(outputs), "it differs after reconfiguration"
        if not harness.ON_STAND_IN:
            conservative = dc.compile(model, conservative=True, **options)
            for other in [device, jittery_emulator] if device.is_emulator else [device]:
                assert bits(dc.Session(conservative, other).run(None, inputs)) == bits(outputs)
        return outputs

    return execute


@pytest.fixture
def check(execute):
    """Compares a model with ONNX Runtime. Inputs that are not given are random."""

    def check(model, inputs=None, tolerance=0.015, **options):
        inputs = harness.random_inputs(model) | (inputs or {})
        outputs = execute(model, inputs, **options)
        for actual, expected in zip(outputs, harness.reference(model, inputs), strict=True):
            assert actual.dtype == expected.dtype
            if expected.dtype.kind == "f":
                assert harness.relative_l2(actual, expected) <= tolerance
            else:
                np.testing.assert_array_equal(actual, expected, strict=True)
        return outputs

    return check
