-- Quality control. These rows name no sample, and outlive their scans so that a retention rule erases no evidence.

ALTER TABLE scans ADD COLUMN quality_control INTEGER NOT NULL DEFAULT 0;

CREATE TABLE signed_slides (
    sequence INTEGER PRIMARY KEY,
    model TEXT NOT NULL,
    origin TEXT NOT NULL,
    finished_utc TEXT NOT NULL,
    -- JSON rows of the model's label, the reviewer's, and how many cells had both.
    calls TEXT NOT NULL,
    -- JSON of the cells' median stain and focus; NULL where they were not measured.
    legibility TEXT
);
CREATE INDEX signed_slides_by_model ON signed_slides (model, origin);

-- Only ever added to. A row with no scan notes a change of stain.
CREATE TABLE location_checks (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    simulated INTEGER NOT NULL,
    at_utc TEXT NOT NULL,
    person TEXT NOT NULL,
    stain_lot TEXT NOT NULL,
    note TEXT NOT NULL,
    sequence INTEGER NOT NULL,
    scan_id TEXT UNIQUE,
    located INTEGER NOT NULL,
    missed INTEGER NOT NULL,
    passed INTEGER NOT NULL
);

-- The slides that stand signed already, the last of each sample and model.
INSERT INTO signed_slides
SELECT sequence, model_id, origin, updated_utc,
       (SELECT json_group_array(json_array(called, signed, number))
        FROM (SELECT cells.label AS called, coalesce(labels.label, cells.label) AS signed, count(*) AS number
              FROM cells LEFT JOIN labels ON cell = cells.id WHERE scan = sequence GROUP BY called, signed)),
       NULL
FROM (SELECT max(sequence) AS sequence, updated_utc, json_extract(model, '$.id') AS model_id,
             CASE WHEN json_type(scans.document, '$.fields') IS NOT NULL THEN 'saved_pictures'
                  WHEN simulated THEN 'simulator' ELSE 'microscope' END AS origin
      FROM scans JOIN reviews ON scan = sequence
      WHERE json_extract(reviews.document, '$.review') = 'signed'
      GROUP BY model_id, origin, coalesce(json_extract(reviews.document, '$.sample_id'), sequence));
