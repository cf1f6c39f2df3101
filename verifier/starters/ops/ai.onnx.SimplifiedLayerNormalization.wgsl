{% extends "ops/ai.onnx.RMSNormalization.wgsl" %}
