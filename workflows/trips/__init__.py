"""Trip scoring, from tables of stops to ranked solutions."""
