"""What callers do with memories, in any space."""
