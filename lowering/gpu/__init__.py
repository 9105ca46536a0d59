"""The Pallas kernel: each block of a GPU's threads moves a section through shared memory."""
