{% extends "ops/ReduceSum.wgsl" %}
