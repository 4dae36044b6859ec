"""Error rates of transcripts, and the distances and matches of strings."""
