"""Files to examples, predictions and word vectors."""
