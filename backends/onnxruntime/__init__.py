"""ONNX Runtime as a kernel under test."""
