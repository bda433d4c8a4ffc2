"""Where fields come from without a stage."""
