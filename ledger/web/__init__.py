"""The viewer: pages for a person to read, correct and verify a store."""
