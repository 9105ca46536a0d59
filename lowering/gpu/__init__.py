"""CUDA's forms: a Pallas kernel, and XLA's own loop over words."""
