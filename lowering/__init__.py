"""How a primitive becomes code. Private: import it as `jaxpack.lowering` only."""
