"""Camera, stage and light: the protocols and one module for each driver."""
