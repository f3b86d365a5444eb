"""Exports a model as one ONNX file. docs/model-files.md has the format."""
