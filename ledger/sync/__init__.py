"""One round of sync: what is known of the shared place, reading from it, and writing to it."""
