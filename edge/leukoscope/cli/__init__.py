"""The `leukoscope` command: one module for each subcommand."""
