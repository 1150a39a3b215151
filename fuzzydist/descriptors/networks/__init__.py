"""The networks that a user names: `hf:NAME`, `timm:NAME` and `onnx:FILE`."""
