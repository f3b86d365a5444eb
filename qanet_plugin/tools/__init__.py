"""An archive in; an archive, a graph or figures out."""
