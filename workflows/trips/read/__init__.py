"""From tables of stops and of solutions to arrays."""
