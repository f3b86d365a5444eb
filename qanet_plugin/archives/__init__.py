"""Finding a model, what its archive holds, and its formats. docs/model-files.md has those."""
