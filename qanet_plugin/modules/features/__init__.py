"""What a reader is told about how its passage and its question match."""
