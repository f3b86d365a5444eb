"""Exact match, F1 and answer-versus-no-answer, as the official SQuAD 2.0 script has them."""
