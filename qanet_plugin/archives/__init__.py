"""Finding a model, what its archive holds, and its formats. docs/archives.md has those."""
