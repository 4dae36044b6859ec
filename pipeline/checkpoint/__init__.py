"""What lets a run resume: its directory, its saved tiles and its fingerprint."""
