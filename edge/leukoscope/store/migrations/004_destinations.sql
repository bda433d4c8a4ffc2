-- Each destination has a queue of its own. Until now there was only the broker.

ALTER TABLE outbox ADD COLUMN destination TEXT NOT NULL DEFAULT 'mqtt';
