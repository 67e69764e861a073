"""Finding memories: the word index, ranking, and the optional search by meaning."""
