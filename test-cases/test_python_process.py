"""The package as a guest in a process: other libraries, the GIL, Ctrl-C and the terminal."""

import os
import pty
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import deploy_compile as dc
import onnx
import pytest
from harness import model_from, once

pytestmark = once

PACKAGE = Path(dc.__file__).parent

# Calls `action` on another thread, once the main one is in a line that holds `text`. No thread is
# made to give up the GIL, so this happens only if that line gives it up by itself.
WHEN_IN = """
import linecache, os, signal, sys, threading, time
import deploy_compile as dc, numpy as np
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.setswitchinterval(1000)

def when_in(text, action):
    def watch():
        while True:
            frame = sys._current_frames()[threading.main_thread().ident]
            if text in linecache.getline(frame.f_code.co_filename, frame.f_lineno):
                return action()
            time.sleep(0.001)
    threading.Thread(target=watch, daemon=True).start()

def press_ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)
"""


@pytest.fixture(autouse=True)
def small_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(model_from("(float[4] x) => (float[4] y) { t = Neg(x)  y = Abs(t) }"), "model.onnx")


def python(*scripts, **options):
    script = "\n".join(map(textwrap.dedent, scripts))
    options = {"stdout": subprocess.PIPE, "text": True, "timeout": 120, "check": True} | options
    return subprocess.run([sys.executable, "-c", script], **options).stdout


def save_products(count):
    nodes = "\n".join(f"t{index + 1} = MatMul(t{index}, t0)" for index in range(count))
    onnx.save(model_from(f"(float[n,n] t0) => (float[n,n] t{count}) {{ {nodes} }}"), "long.onnx")


@pytest.mark.parametrize("order", [1, -1], ids=["ours first", "theirs first"])
@pytest.mark.parametrize("flags", ["os.RTLD_LOCAL", "os.RTLD_GLOBAL"])
def test_it_lives_beside_onnx_and_onnxruntime(order, flags):
    ours = """
        import deploy_compile as dc
        assert dc.check(dc.compile("model.onnx", cpu="Abs", cache=False), device="emulator")
    """
    theirs = """
        import numpy, onnx, onnxruntime
        onnx.checker.check_model("model.onnx", full_check=True)
        session = onnxruntime.InferenceSession("model.onnx")
        print(session.run(None, {"x": -numpy.ones(4, "f4")})[0].sum())
    """
    start = f"import os, sys; sys.setdlopenflags(os.RTLD_NOW | {flags})"
    assert python(start, *[ours, theirs][::order] * 2).split() == ["4.0", "4.0"]


@pytest.mark.parametrize("name", ["_native", "_compiler"])
def test_a_module_exports_only_its_entry_point(name):
    (module,) = PACKAGE.glob(f"{name}.*.so")
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", module], text=True)
    assert [line.split()[-1] for line in symbols.splitlines()] == [f"PyInit_{name}"]


def test_the_runtime_works_alone_and_says_that_it_cannot_compile(tmp_path):
    dc.compile("model.onnx", output="model.npu")
    # Beside a link to the libraries, since the module may look for them relative to itself.
    (tmp_path / "bin").symlink_to(PACKAGE.parents[1] / "bin")
    ignore = shutil.ignore_patterns("_compiler.*.so")
    shutil.copytree(PACKAGE, tmp_path / "python/deploy_compile", ignore=ignore)
    script = """
        import deploy_compile as dc, re, sys
        assert dc.Session("model.npu", "emulator").run(None, {"x": [1, -2, 3, 4]})[0][1] == 2
        assert "<table>" in dc.Bundle("model.npu")._repr_html_()
        assert not re.search("LLVM|MLIR|libonnx[._]|protobuf", open("/proc/self/maps").read())
        assert "onnx" not in sys.modules
        for attempt in (lambda: dc.compile("model.onnx"), lambda: dc.check("model.npu")):
            try:
                attempt()
            except ImportError as error:
                print(error)
    """
    printed = python(script, env=os.environ | {"PYTHONPATH": str(tmp_path / "python")})
    assert printed.count("has only the runtime") == 2


def test_a_compile_releases_the_gil_and_stops_on_ctrl_c():
    save_products(200)
    script = """
        when_in("_compiler.compile(", press_ctrl_c)
        try:
            dc.compile("long.onnx", dims={"n": 512}, output="long.npu")
        except KeyboardInterrupt:
            print("stopped")
        dc.compile("model.onnx", output="model.npu", cache=False)
    """
    assert python(WHEN_IN, script) == "stopped\n"
    assert [path.name for path in Path().glob("*") if path.is_dir()] == ["model.npu"]


def test_a_run_releases_the_gil_and_stops_on_ctrl_c():
    """Left alone, the large shape would run until long after the timeout."""
    save_products(50)
    script = """
        session = dc.Session(dc.compile("long.onnx", dims={"n": [8, 3072]}), "emulator")
        when_in("session.run(inputs", lambda: time.sleep(0.5) or press_ctrl_c())
        try:
            session.run(None, {"t0": np.eye(3072, dtype="f4")})
        except KeyboardInterrupt:
            print("stopped")
        print(session.run(None, {"t0": -np.eye(8, dtype="f4")})[0].trace())
    """
    assert python(WHEN_IN, script).split() == ["stopped", "-8.0"]


def test_so_do_a_cpu_segment_and_the_checks_reference():
    text = """(float[4] x, int64 trips, bool go) => (float[4] y) {
        y = Loop(trips, go, x) <body = step (int64 i, bool c, float[4] a) => (bool d, float[4] b) {
            d = Identity(c)
            b = Neg(a)
        }>
    }"""
    onnx.save(model_from(text), "long.onnx")
    script = """
        bundle = dc.compile("long.onnx")
        session = dc.Session(bundle, "emulator")
        endless = {"x": [1, 2, 3, 4], "trips": 2**60, "go": True}
        for line, work in {
            "session.run(inputs": lambda: session.run(None, endless),
            "_compiler.check(": lambda: dc.check(bundle, inputs=endless, device="emulator"),
        }.items():
            when_in(line, lambda: time.sleep(0.3) or press_ctrl_c())
            try:
                work()
            except KeyboardInterrupt:
                print("stopped")
        print(session.run(None, endless | {"trips": 3})[0][0])
    """
    assert python(WHEN_IN, script).split() == ["stopped", "stopped", "-1.0"]


def test_python_exits_cleanly_under_daemon_threads():
    save_products(50)
    script = """
        import deploy_compile as dc, numpy as np, threading, time
        small = dc.Session(dc.compile("model.onnx"), "emulator")
        large = dc.Session(dc.compile("long.onnx", dims={"n": 3072}), "emulator")

        def repeat(work):
            while True:
                work()

        for work in (
            lambda: small.run(None, {"x": [1, 2, 3, 4]}),
            lambda: large.run(None, {"t0": np.zeros((3072, 3072), "f4")}),
            lambda: dc.compile("long.onnx", dims={"n": 512}, cache=False),
            lambda: dc.compile("model.onnx", cache=False, progress=lambda *_: time.sleep(0.01)),
        ):
            threading.Thread(target=repeat, args=[work], daemon=True).start()
        time.sleep(0.5)
    """
    assert python(script, stderr=subprocess.STDOUT, env=os.environ | {"TMPDIR": "."}) == ""


def test_a_terminal_shows_a_bar_and_is_left_clean():
    ours, theirs = pty.openpty()
    script = """
        import deploy_compile as dc
        dc.compile("model.onnx", cache=False, progress=False)
        dc.compile("model.onnx", cache=False)
    """
    python(script, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours), os.close(theirs)
    assert shown.count("  0% reading the model") == 1 and "[########  " in shown
    assert shown.endswith("\r\x1b[K") and "\n" not in shown


def test_a_forked_child_submits_closes_and_exits():
    script = """
    import os, sys, deploy_compile as dc, numpy as np
    x = {"x": np.float32([1, -2, 3, -4])}
    bundle = dc.compile("model.onnx", cpu="Abs")
    session = dc.Session(bundle, "emulator")
    session.submit(None, x).result()
    if os.fork() == 0:
        print(session.submit(None, x).result(60)[0], flush=True)
        session.close()
        sys.exit(7)
    print(os.waitstatus_to_exitcode(os.wait()[1]), session.submit(None, x).result()[0])
    """
    assert python(script) == "[1. 2. 3. 4.]\n7 [1. 2. 3. 4.]\n"
