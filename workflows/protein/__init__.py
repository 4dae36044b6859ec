"""Protein search and alignment, from FASTA to a table of hits."""
