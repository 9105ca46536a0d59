"""Ways to write a tiling down, one to a file."""
