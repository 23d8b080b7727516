"""Plain values and helpers that every layer shares: frames, cameras, fixes, timing and files."""
