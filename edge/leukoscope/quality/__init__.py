"""How good the counts are in this laboratory."""
