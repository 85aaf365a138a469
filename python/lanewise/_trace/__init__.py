"""Python functions to mods."""
