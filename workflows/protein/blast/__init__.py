"""`search` behind the command lines of blastp, blastx and psiblast, and in their formats."""

BLAST_VERSION = "2.12.0+"  # whose flags and layouts these are; parsers and pipelines look for it
