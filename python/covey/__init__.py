"""Collective communication on host and CUDA memory."""
