-- The film as people see it, the cells that they add, and two more kinds of edit.

CREATE TABLE field_pictures (
    scan INTEGER NOT NULL REFERENCES scans ON DELETE CASCADE,
    number INTEGER NOT NULL,
    name TEXT,
    width_px INTEGER NOT NULL,
    height_px INTEGER NOT NULL,
    um_per_px REAL NOT NULL,
    -- From pixels to µm on the slide, as JSON; NULL where the field's place is unknown.
    matrix TEXT,
    overview BLOB NOT NULL,
    PRIMARY KEY (scan, number)
);

CREATE TABLE full_fields (
    scan INTEGER NOT NULL REFERENCES scans ON DELETE CASCADE,
    number INTEGER NOT NULL,
    -- Its red cells and platelets, as JSON; NULL where they were not measured.
    marks TEXT,
    jpeg BLOB NOT NULL,
    PRIMARY KEY (scan, number)
);

CREATE TABLE close_ups (
    cell INTEGER PRIMARY KEY REFERENCES cells ON DELETE CASCADE,
    jpeg BLOB NOT NULL
);

-- A person pointed at it. It has a row like a find that the model rejected, and counts by its label.
ALTER TABLE cells ADD COLUMN added INTEGER NOT NULL DEFAULT 0;
-- A copy of a cell of another scan, which counts here while the two are combined. It outlives the original.
ALTER TABLE cells ADD COLUMN from_scan TEXT;
ALTER TABLE cells ADD COLUMN from_cell INTEGER;

CREATE TABLE new_edits (
    scan INTEGER NOT NULL REFERENCES scans ON DELETE CASCADE,
    number INTEGER NOT NULL,
    kind TEXT NOT NULL CHECK (kind IN ('change', 'undo', 'sign', 'countersign', 'refer')),
    reviewer TEXT,
    at_utc TEXT NOT NULL,
    old TEXT NOT NULL,
    new TEXT NOT NULL,
    PRIMARY KEY (scan, number)
);
INSERT INTO new_edits SELECT * FROM edits;
DROP TABLE edits;
ALTER TABLE new_edits RENAME TO edits;
