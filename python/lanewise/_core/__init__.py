"""Specs, and their compilation, launch and replay."""
