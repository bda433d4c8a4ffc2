-- Why an entry waits for a person and is not sent. NULL while it is to be sent.
ALTER TABLE outbox ADD COLUMN held TEXT;

-- What became of each message to the LIS. Only ever added to.
CREATE TABLE deliveries (
    number INTEGER PRIMARY KEY,
    scan INTEGER NOT NULL REFERENCES scans ON DELETE CASCADE,
    revision INTEGER NOT NULL,
    kind TEXT NOT NULL CHECK (kind IN ('result', 'withdrawal')),
    sample_id TEXT NOT NULL,
    outcome TEXT NOT NULL CHECK (outcome IN ('arrived', 'rejected', 'unknown', 'dismissed')),
    detail TEXT NOT NULL,
    at_utc TEXT NOT NULL
);
CREATE INDEX deliveries_by_scan ON deliveries (scan);
