"""The index, which is derived from verified records alone, and follows the log from outside."""
