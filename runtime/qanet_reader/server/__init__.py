"""`qanet serve` and `qanet mcp`."""
