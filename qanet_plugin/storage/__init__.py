"""Where files are: locations, downloads, the cache, and weights that are written whole."""
