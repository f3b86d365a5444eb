"""The commands that `qanet` and `allennlp` share."""
