"""Exports a model as one ONNX file. docs/export.md has the format."""
