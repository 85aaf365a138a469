"""Other libraries' hooks for attention."""
