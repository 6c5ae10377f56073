"""An application with only the runtime runs MiniLM. Slow, since it may have to export the model."""

import json
import sys

from support import ROOT, application_error, build_application, install, run

sys.path.append(str(ROOT / "benchmarks"))
import zoo


def test_an_application_runs_minilm(tmp_path):
    model = zoo.Zoo().get("minilm")
    run("deploy-compile", model.path, *model.flags(), "-o", tmp_path / "model.npu")
    manifest = json.loads((tmp_path / "model.npu/manifest.json").read_bytes())
    assert {"cpu", "npu"} <= {node["device"] for node in manifest["placement"]}
    runtime = install(tmp_path / "prefix", "runtime", "development")
    application = build_application(runtime, tmp_path / "application")
    error = application_error([application], model.path, model.inputs(), tmp_path)
    print(f"relative L2 error: {error:.2%}")
    assert error < 0.045
