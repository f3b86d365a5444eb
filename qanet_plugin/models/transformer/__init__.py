"""Hugging Face encoders: loading one, running it on word pieces, and its loss."""
