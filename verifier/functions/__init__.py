"""Making an op of a user's own PyTorch function, module, KernelBench problem or ONNX model."""
