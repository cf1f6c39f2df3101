{% extends "ops/RMSNormalization.wgsl" %}
