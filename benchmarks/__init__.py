"""Speed and memory, measured beside peers. `make bench` runs `benchmarks.run`."""
