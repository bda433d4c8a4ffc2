"""Pure functions of images, shared by the trainer and the device."""
