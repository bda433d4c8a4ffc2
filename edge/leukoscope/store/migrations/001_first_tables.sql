-- The tables of version 1.
-- Whatever belongs to a scan refers to it ON DELETE CASCADE, so that a retention rule removes all of it.

CREATE TABLE scans (
    -- The order of scans: never reused, and independent of the clock.
    sequence INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    sample_id TEXT,
    target INTEGER NOT NULL,
    wbc_10e9_per_l REAL,
    wbc_includes_erythroblasts INTEGER NOT NULL,
    model TEXT NOT NULL,
    simulated INTEGER NOT NULL,
    status TEXT NOT NULL CHECK (status IN ('running', 'complete', 'incomplete', 'failed')),
    started_utc TEXT NOT NULL,
    updated_utc TEXT NOT NULL,
    clock_synchronised INTEGER NOT NULL,
    -- The result as first published, without its cells; NULL while the scan runs.
    document TEXT
);
CREATE INDEX scans_by_sample ON scans (sample_id);
CREATE INDEX scans_running ON scans (status) WHERE status = 'running';

CREATE TABLE fields (
    scan INTEGER NOT NULL REFERENCES scans ON DELETE CASCADE,
    number INTEGER NOT NULL,
    x_um REAL NOT NULL,
    y_um REAL NOT NULL,
    width_um REAL NOT NULL,
    height_um REAL NOT NULL,
    counted INTEGER NOT NULL,
    PRIMARY KEY (scan, number)
) WITHOUT ROWID;

CREATE TABLE cells (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    scan INTEGER NOT NULL REFERENCES scans ON DELETE CASCADE,
    -- No type, so that a field's number stays a number and a saved image's name stays text.
    field NOT NULL,
    x_px REAL NOT NULL,
    y_px REAL NOT NULL,
    label TEXT NOT NULL,
    best_label TEXT NOT NULL,
    confidence REAL NOT NULL,
    runner_up TEXT NOT NULL,
    readable INTEGER NOT NULL,
    radius_px REAL NOT NULL,
    cut INTEGER NOT NULL,
    x_um REAL,
    y_um REAL
);
CREATE INDEX cells_by_scan ON cells (scan);

CREATE TABLE patches (
    cell INTEGER PRIMARY KEY REFERENCES cells ON DELETE CASCADE,
    png BLOB NOT NULL
);

CREATE TABLE outbox (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    -- No cascade: a scan that has yet to be sent cannot be deleted.
    scan INTEGER NOT NULL REFERENCES scans,
    document TEXT NOT NULL
);
CREATE INDEX outbox_by_scan ON outbox (scan);

-- The last document queued for each scan, which is what `resend` repeats.
CREATE TABLE latest (
    scan INTEGER PRIMARY KEY REFERENCES scans ON DELETE CASCADE,
    document TEXT NOT NULL
);

CREATE TABLE commands (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE
);

-- What people make of a scan. The tables above keep what the model said, and review never changes them.

CREATE TABLE reviews (
    scan INTEGER PRIMARY KEY REFERENCES scans ON DELETE CASCADE,
    -- The comment, and the sample id and concentration where they were corrected.
    details TEXT NOT NULL,
    -- The result as it now stands, without its cells, for searching.
    document TEXT NOT NULL
);

CREATE TABLE labels (
    cell INTEGER PRIMARY KEY REFERENCES cells ON DELETE CASCADE,
    label TEXT NOT NULL
);

-- Only ever added to. The highest number is the review's version.
CREATE TABLE edits (
    scan INTEGER NOT NULL REFERENCES scans ON DELETE CASCADE,
    number INTEGER NOT NULL,
    kind TEXT NOT NULL CHECK (kind IN ('change', 'undo', 'sign')),
    reviewer TEXT,
    at_utc TEXT NOT NULL,
    old TEXT NOT NULL,
    new TEXT NOT NULL,
    PRIMARY KEY (scan, number)
);

CREATE TABLE revisions (
    scan INTEGER NOT NULL REFERENCES scans ON DELETE CASCADE,
    revision INTEGER NOT NULL,
    document TEXT NOT NULL,
    PRIMARY KEY (scan, revision)
);

CREATE TABLE accounts (
    key TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    password_hash TEXT NOT NULL
);
