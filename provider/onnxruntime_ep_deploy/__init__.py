"""DeployExecutionProvider, which runs ONNX Runtime's sessions on AMD's XDNA2 NPU.

onnxruntime.register_execution_provider_library(get_ep_name(), get_library_path())
session = onnxruntime.InferenceSession("model.onnx", providers=[get_ep_name()])
"""

from pathlib import Path

__all__ = ["get_ep_name", "get_ep_names", "get_library_path"]


def get_library_path() -> str:
    """The plugin, for onnxruntime.register_execution_provider_library."""
    return str((Path(__file__).parent / "lib/libonnxruntime_ep_deploy.so").resolve())


def get_ep_name() -> str:
    """The name by which ONNX Runtime knows the provider."""
    return "DeployExecutionProvider"


def get_ep_names() -> list[str]:
    """The names of all providers in the plugin."""
    return [get_ep_name()]
