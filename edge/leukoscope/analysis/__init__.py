"""What is read from one field."""
