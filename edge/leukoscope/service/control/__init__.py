"""One thing at a time on the instrument, whoever asks for it."""
