"""Checking a device, and naming the remedy for each fault."""
