"""Words and vectors: from a text to ranked memories."""
