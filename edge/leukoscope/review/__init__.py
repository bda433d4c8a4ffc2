"""A person's corrections and signature, kept beside the model's own count."""
