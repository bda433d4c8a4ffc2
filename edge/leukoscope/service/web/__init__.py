"""The page that a technologist works in."""
