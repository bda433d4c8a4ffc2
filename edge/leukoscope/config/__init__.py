"""The rig file: typed TOML with units in its names."""
