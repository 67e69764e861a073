"""Past sessions: agent clients' transcripts and chat exports, read as turns and saved as memories."""
