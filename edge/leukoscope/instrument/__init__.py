"""One microscope, put together from its rig file, its drivers and its calibration."""
