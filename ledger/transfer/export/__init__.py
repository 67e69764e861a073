"""Write a store, or part of one, to a file."""
