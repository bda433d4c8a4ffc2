"""A seeded virtual microscope behind the hardware protocols."""
