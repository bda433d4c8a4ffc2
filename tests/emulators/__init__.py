"""Stand-ins for hardware, written from its protocols, that move and show the virtual slide."""
