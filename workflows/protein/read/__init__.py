"""From a protein file to arrays."""
