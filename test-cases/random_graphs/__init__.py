"""Seeded random ONNX graphs, compared between the emulator and ONNX Runtime."""
