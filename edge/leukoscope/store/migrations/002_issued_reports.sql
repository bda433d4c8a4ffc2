-- What the report of each issued result said, so that no later rig file or release can change it.
-- The rows of results issued by 0.1.0 need the rig file, and are added by first_reports.py.

CREATE TABLE reports (
    scan INTEGER NOT NULL REFERENCES scans ON DELETE CASCADE,
    revision INTEGER NOT NULL,
    content TEXT NOT NULL,
    PRIMARY KEY (scan, revision)
);
