"""The differential, its statistics and the forms in which it is kept and reported."""
