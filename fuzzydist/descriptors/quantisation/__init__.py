"""The forms in which a network runs on CPUs: ONNX graphs in float32 or with 8-bit arithmetic."""
