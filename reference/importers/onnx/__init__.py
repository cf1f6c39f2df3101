"""An ONNX model as an op."""
