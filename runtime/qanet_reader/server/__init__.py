"""`qanet serve`."""
