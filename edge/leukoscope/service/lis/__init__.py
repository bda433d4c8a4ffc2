"""Signed results to the laboratory information system."""
