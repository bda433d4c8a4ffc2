"""The `leukoscope-train` command: one module for each subcommand."""
