"""The commands that belong to no domain: `doctor`, `submit` and `report`."""
