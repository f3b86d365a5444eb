"""JSON in, JSON out; the Python API."""
