"""Edit operations between token sequences."""
