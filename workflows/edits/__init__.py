"""Error rates and edit distances, from transcripts to reports."""
