"""Opening, decoding, tables in and out, and whole output: once, for all domains."""
