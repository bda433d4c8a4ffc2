"""The device on a broker: its messages, its commands and its connection."""
