"""The device as a service: MQTT, systemd and the review page."""
