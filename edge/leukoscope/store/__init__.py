"""The device's record. All SQL is here."""
