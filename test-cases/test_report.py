"""report.html, opened in headless Chromium."""

import hashlib
import html
import json
import os
import re
import shutil
import subprocess

import deploy_compile as dc
import numpy as np
import onnx
import pytest
from harness import model_from, normal, once, run
from PIL import Image
from test_dispatches import many_kernels  # noqa: F401

pytestmark = once

BROWSERS = ["chromium-headless-shell", "chromium", "google-chrome"]
SECTIONS = "timeline array layers memory roofline accuracy placement tensors"

# `probe` is the body of a function. It runs after the page's own script, as a user would act.
PROBE = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((element) => element.textContent);
const rows = (section) => all(`#${section} tbody tr`).map((row) =>
  [...row.cells].map((cell) => cell.textContent));
const boxes = (selector) => all(selector).map((element) => element.getBoundingClientRect());
const send = (element, type, clientX = 0) =>
  element.dispatchEvent(new PointerEvent(type, { bubbles: true, clientX }));
const press = (section, text) =>
  all(`#${section} button`).find((button) => button.textContent.startsWith(text)).click();
const found = JSON.stringify((() => { %s })());
document.body.append(Object.assign(document.createElement("output"), { textContent: found }));
</script>"""

NETWORK = model_from(
    """(float[n,256] x) => (float[n,256] y, float[n,256] z) {
        [angle] d = Atan(x)
        [first] a = MatMul(d, w)
        [scale] b = LogSoftmax<axis = 0>(a)
        [second] c = MatMul(b, w)
        [third] y = MatMul(c, w)
        [last] z = Tanh(x)
        [unused] e = Neg(w)
    }""",
    w=normal(256, 256, scale=0.1),
)


@pytest.fixture
def browser(tmp_path):
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    if program is None:
        pytest.skip(f"none of {', '.join(BROWSERS)} is installed")

    def browser(page, *flags):
        # No name resolves, so the page is offline. Chromium's sandbox refuses to run as root.
        fixed = ["--headless", "--host-resolver-rules=MAP * ~NOTFOUND", "--disable-gpu"]
        fixed += ["--disable-background-networking", "--enable-logging=stderr"]
        fixed += ["--window-size=1280,1200", f"--user-data-dir={tmp_path / 'profile'}"]
        fixed += ["--no-sandbox"] * (os.geteuid() == 0)
        command = [program, *fixed, *flags, page.as_uri()]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0, result.stderr
        # Errors of scripts and drawings come to the console, as does a load that was refused.
        assert ":CONSOLE" not in result.stderr, result.stderr
        return result.stdout

    return browser


@pytest.fixture
def look(browser, tmp_path):
    """Opens a copy of a bundle's report, alone in a folder, and returns what `probe` does."""

    def look(bundle, probe):
        page = tmp_path / "report.html"
        page.write_text(bundle.report.read_text() + PROBE % probe)
        dom = browser(page, "--dump-dom")
        return json.loads(html.unescape(re.search("<output>(.*)</output>", dom)[1]))

    return look


@pytest.fixture(scope="module")
def bundle():
    return dc.compile(NETWORK, dims={"n": [256, 1]})


def layers_of(bundle, variant=0):
    steps = bundle.manifest["variants"][variant]["steps"]
    return [one for step in steps for stream in step.get("streams", []) for one in stream["layers"]]


def test_it_shows_what_the_manifest_says(bundle, look):
    seen = look(
        bundle,
        """return { sections: all("section").map((section) => section.id).join(" "),
            summary: texts(".figure b"), placement: rows("placement"), slowest: rows("layers"),
            reasons: texts("#placement .note"), accuracy: texts("#accuracy h3"),
            timeline: boxes("#timeline rect.mark:not(.light)"), cpu: all("#timeline path").length,
            cores: all("#array .core").length, routes: all("#array .route").length,
            memory: boxes("#memory .mark"), dots: boxes("#roofline .mark"),
            roof: boxes("#roofline .curve")[0] }""",
    )
    layers = layers_of(bundle)
    (reason,) = [node.reason for node in bundle.placement if node.device == "cpu"]
    assert seen["sections"] == SECTIONS
    assert seen["summary"][0] == "5 of 6" and seen["summary"][-1] == "Not run"
    assert seen["placement"][0] == ["angle", "Atan", "CPU", reason]
    assert seen["placement"][-1][:3] == ["unused", "Neg", "folded"]
    assert reason in seen["reasons"][0] and "not been checked" in seen["accuracy"][0]
    assert seen["slowest"][0][0] == max(layers, key=lambda layer: layer["estimate_us"])["name"]
    assert (seen["cores"], seen["routes"], seen["cpu"]) == (32, 20, 1)

    # The layers follow each other, each as wide as its estimate.
    starts = np.diff([box["left"] for box in seen["timeline"]])[:3]
    estimates = np.array([layer["estimate_us"] for layer in layers])[:3]
    assert len(seen["timeline"]) == len(seen["dots"]) == len(layers)
    assert starts / starts.sum() == pytest.approx(estimates / estimates.sum(), abs=1e-3)
    assert all(dot["top"] + dot["height"] / 2 >= seen["roof"]["top"] for dot in seen["dots"])

    # Tensors that live at the same time lie apart: the softmax's input, maxima and sums.
    assert len(seen["memory"]) == 3
    for one, other in zip(seen["memory"], seen["memory"][1:], strict=False):
        assert one["right"] > other["left"] + 1
        assert min(one["bottom"], other["bottom"]) <= max(one["top"], other["top"]) + 1


def test_its_traffic_is_the_emulators_and_its_work_the_models(tmp_path):
    bundle = dc.compile(NETWORK, dims={"n": 256})
    run("deploy-run", bundle.path, "--device=emulator", "--profile", "--trace", tmp_path / "trace")
    events = json.loads((tmp_path / "trace").read_text())["traceEvents"]
    data = json.loads(re.search('id="design-data".*?>(.*)</script>', bundle.report.read_text())[1])
    layers = data["variants"][0]["steps"][-1]["dispatches"][0]["layers"]
    moved = sum(event["args"].get("dram_bytes", 0) for event in events if event["ph"] == "X")
    assert sum(sum(layer["routeBytes"]) for layer in layers) == moved
    assert sum(layer["macs"] for layer in layers) == 3 * 256**3


def test_it_answers_the_mouse_and_the_keyboard(bundle, look):
    seen = look(
        bundle,
        """const seen = {}, bars = "#timeline rect.mark:not(.light)";
        send(all(bars)[0], "pointermove");
        seen.tip = texts("#tooltip")[0];

        const before = boxes(bars)[0];
        send(all(bars)[0], "pointerdown", before.left);
        send(all(bars)[0], "pointerup", before.right);
        seen.zoomed = Math.max(...boxes(bars).map((box) => box.width));
        send(all("#timeline svg")[0], "dblclick");
        seen.restored = boxes(bars)[0].width === before.width;

        const search = all("#placement input")[0];
        search.value = "matmul";
        search.dispatchEvent(new Event("input"));
        seen.found = rows("placement").map((row) => row[0]);
        press("placement", "CPU");
        seen.none = rows("placement");

        const variants = all("#variant")[0];
        variants.selectedIndex = 1;
        variants.dispatchEvent(new Event("change"));
        seen.shapes = rows("tensors").map((row) => row[3]);
        send(all(bars).at(-1), "click");
        seen.selection = texts("#layers .selection h3, #layers .selection p");
        seen.busy = all("#array .core").filter((core) => +core.getAttribute("fill-opacity")).length;
        press("layers", "Show all");
        seen.left = all(".selected, .selection").length;
        return seen;""",
    )
    assert seen["tip"].startswith("first\nproduct: MatMul") and "16.8M operations" in seen["tip"]
    assert seen["zoomed"] > 1000 and seen["restored"]
    assert (seen["found"], seen["none"]) == (["first", "second", "third"], [])
    assert seen["shapes"] == ["1x256"] * 3
    assert seen["selection"][0] == "last" and seen["left"] == 0
    columns, rows = re.search(r"on (\d) . (\d) cores", seen["selection"][3]).groups()
    assert seen["busy"] == int(columns) * int(rows) < 32


def test_a_check_adds_its_errors_and_leaves_the_bundle_whole(look, tmp_path):
    text = """(float[8,64] x) => (float[8,64] y) {
        [shift] t = Sub(x, offset)  [mix] u = MatMul(t, w)  [end] y = MatMul(u, w)
    }"""
    model = model_from(text, offset=np.float32(1000), w=normal(64, 64))
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "near.npz", x=1000 + normal(8, 64))
    flags = ["--precision=fast", "--layers", "--inputs=near.npz"]
    run("deploy-compile", "model.onnx", *flags, cwd=tmp_path, status=1)
    bundle = dc.Bundle(tmp_path / "model.npu")
    probe = """return [texts(".figure b").at(-1), texts("#accuracy h3"), rows("accuracy")[0],
        all("#accuracy rect.alone").length, all("#accuracy circle.fail").length]"""
    verdict, notes, output, bars, failing = look(bundle, probe)
    assert (verdict, bars, failing) == ("Failed", 3, 3) and notes[0].endswith("is shift")
    assert output[:2] == ["y", "the given inputs"]

    result = dc.check(bundle, model, inputs={"x": normal(8, 64)})
    verdict, notes, output, bars, failing = look(bundle, probe)
    assert (verdict, notes, bars, failing) == ("Passed", [], 3, 0)
    assert float(output[2][:-1]) == pytest.approx(100 * result.outputs["y"].relative_l2, rel=0.01)
    files = {str(path.relative_to(bundle)): path for path in bundle.path.rglob("*")}
    assert files.keys() == {*bundle.manifest["sha256"], "manifest.json", "host"}
    for name, digest in bundle.manifest["sha256"].items():
        assert hashlib.sha256(files[name].read_bytes()).hexdigest() == digest


def test_names_from_a_model_stay_text(look):
    names = [
        "</script><script>console.log('ran')</script>",
        "<!--<script><img src=x onerror=console.log(1)>",
        '<script id="check-data" type="application/json">',
        "__proto__",
        "\"'&amp; \\ \u2028 é",
        "\x1b[31m\u202eBAD!",
    ]
    nodes = "".join(f"t{index + 1} = MatMul(t{index}, t0)\n" for index in range(len(names)))
    model = model_from(f"(float[n,8] t0) => (float[n,8] t{len(names)}) {{ {nodes} }}")
    for node, name in zip(model.graph.node, names, strict=True):
        node.name = name
    for value in [*model.graph.input, *model.graph.output]:
        value.type.tensor_type.shape.dim[0].dim_param = names[0]
    model.graph.node[-1].output[0] = model.graph.output[0].name = names[1]
    content = model.SerializeToString().replace(b"BAD!", b"BAD\xff")
    bundle = dc.compile(content, dims={names[0]: 8}, cpu=names[1], layers=True, tolerance=1)
    seen = look(
        bundle,
        """for (const mark of all(".mark")) send(mark, "pointermove"), send(mark, "click");
        return [rows("placement").map((row) => row[0]), rows("accuracy")[0][0], texts("#origin")[0],
            all("img, script").length]""",
    )
    assert sorted(seen[0]) == sorted([*names[:-1], "\\u001b[31m\\u202eBAD\\xff"])
    assert seen[1] == names[1] and names[0] in seen[2] and seen[3] == 4


def test_a_model_with_nothing_on_the_npu_and_errors_that_are_no_numbers(look):
    bundle = dc.compile(model_from("(float[4] x) => (float[4] y) { y = Log(x) }"), cpu="Log")
    dc.check(bundle, inputs={"x": np.float32([-1, 0, 1, 2])})
    assert look(bundle, 'return texts("h3")').count("Nothing runs on the NPU") == 4


def test_a_change_of_program_has_its_place_in_the_timeline(look, many_kernels):  # noqa: F811
    bundle = dc.compile(many_kernels, conservative=True)
    seen = look(bundle, 'return [rows("layers").map((row) => row[0]), texts(".figure")[3]]')
    assert "change of program" in seen[0] and len(seen[0]) == len(layers_of(bundle))
    assert "which take turns" in seen[1]


def test_a_check_leaves_an_edited_report_alone():
    bundle = dc.compile(NETWORK, dims={"n": 1})
    edited, manifest = bundle.report.read_text() + "My notes", bundle.manifest
    bundle.report.write_text(edited)
    assert dc.check(bundle, layers=False).outputs.keys() == {"y", "z"}
    assert (bundle.report.read_text(), bundle.manifest) == (edited, manifest)


def test_2000_nodes_make_a_small_page_whose_tables_grow_on_request(look):
    steps = [
        f"a{index} = MatMul(t{index}, w)  t{index + 1} = Relu(a{index})" for index in range(1000)
    ]
    text = f"(float[8,32] t0) => (float[8,32] t1000) {{ {' '.join(steps)} }}"
    bundle = dc.compile(model_from(text, w=normal(32, 32, scale=0.2)))
    assert bundle.report.stat().st_size < 1 << 20
    seen = look(
        bundle,
        """const seen = [all("*").length, all("#roofline .mark").length, rows("placement").length];
        while (!all("#placement .scroll > button")[0].hidden) press("placement", "Show more");
        return [...seen, rows("placement").length];""",
    )
    assert seen[0] < 10_000 and seen[1:] == [len(layers_of(bundle)), 100, 2000]


def test_it_paints(bundle, browser, tmp_path):
    browser(bundle.report, f"--screenshot={tmp_path / 'page.png'}")
    pixels = np.asarray(Image.open(tmp_path / "page.png").convert("RGB"))
    for kind in ("product", "reduction", "elementwise"):
        colour = re.search(f"--{kind}: #(\\w+)", bundle.report.read_text())[1]
        assert (pixels == list(bytes.fromhex(colour))).all(axis=2).sum() > 300, kind
