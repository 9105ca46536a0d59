"""Describing a layout to a person."""
