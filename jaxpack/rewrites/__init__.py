"""`jaxpack.optimize`: a graph, a driver, and the rewrites, one family to a file."""
