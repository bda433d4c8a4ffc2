"""Cell classes, cells, fields and results, and the rules of a differential. No input or output."""
