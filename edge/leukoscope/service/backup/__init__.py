"""All of a device in one file, and back."""
