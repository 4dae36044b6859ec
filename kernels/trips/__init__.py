"""Load-weighted great-circle cost of tours."""
