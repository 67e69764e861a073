"""The key directory, which is the root of trust."""
