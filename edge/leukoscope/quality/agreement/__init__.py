"""Setting the device against a laboratory's manual differentials of the same samples."""
