"""The `jaxpack` command."""
