"""Exported models, under ONNX Runtime."""
