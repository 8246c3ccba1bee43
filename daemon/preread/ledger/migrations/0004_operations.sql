-- What rules and searches go by, as of the series' latest object. Retention empties the last two.
ALTER TABLE series ADD COLUMN sender TEXT NOT NULL DEFAULT '';
ALTER TABLE series ADD COLUMN station TEXT NOT NULL DEFAULT '';
ALTER TABLE series ADD COLUMN modality TEXT NOT NULL DEFAULT '';
ALTER TABLE series ADD COLUMN description TEXT NOT NULL DEFAULT '';
ALTER TABLE series ADD COLUMN study_date TEXT NOT NULL DEFAULT '';
UPDATE series SET sender = IFNULL((
    SELECT sender FROM instances JOIN associations ON associations.id = association_id
    WHERE series_id = series.id ORDER BY instances.id DESC LIMIT 1), '');
CREATE INDEX series_by_accession ON series (accession_number COLLATE NOCASE);
CREATE INDEX series_by_patient ON series (patient_id COLLATE NOCASE);

-- Studies that `preread fetch` has asked a PACS for.
CREATE TABLE fetches (
    id INTEGER PRIMARY KEY,
    study_uid TEXT NOT NULL,
    shadow INTEGER NOT NULL,
    priority TEXT NOT NULL,
    started_at REAL NOT NULL,
    expected_until REAL NOT NULL,
    complete INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX fetches_by_study ON fetches (study_uid);
ALTER TABLE series ADD COLUMN fetch_id INTEGER REFERENCES fetches;

-- JSON: what the rules said. The state may now also be 'skipped', if they left no analysis.
ALTER TABLE jobs ADD COLUMN route TEXT NOT NULL DEFAULT '{}';
-- An operator asked for it, so it gives a new result whatever it finds.
ALTER TABLE jobs ADD COLUMN forced INTEGER NOT NULL DEFAULT 0;

-- For the console: the heatmap object, or a JPEG of it for a result in shadow.
ALTER TABLE results ADD COLUMN picture TEXT;
UPDATE results SET picture = (SELECT path FROM deliveries WHERE result_id = results.id AND kind = 'heatmap');
CREATE INDEX results_withdrawn ON results (id) WHERE state = 'withdrawn';

ALTER TABLE deliveries RENAME TO old_deliveries;
CREATE TABLE deliveries (
    id INTEGER PRIMARY KEY,
    series_id INTEGER NOT NULL REFERENCES series,
    result_id INTEGER REFERENCES results,
    instance_id INTEGER REFERENCES instances,  -- of an original that is forwarded
    destination TEXT NOT NULL,
    kind TEXT NOT NULL,  -- heatmap, sr, text_sr, original; for a webhook, findings or withdrawal
    sop_instance_uid TEXT,
    path TEXT,
    state TEXT NOT NULL,  -- pending, delivered, cancelled, dropped, removed
    failures INTEGER NOT NULL DEFAULT 0,
    held INTEGER NOT NULL DEFAULT 0,  -- the destination did not have the study when it was last asked
    created_at REAL NOT NULL,
    due_at REAL NOT NULL,
    ended_at REAL,
    answer TEXT,  -- the last warning or failure
    sent_to TEXT,
    UNIQUE (result_id, destination, kind)
) STRICT;
INSERT INTO deliveries (id, series_id, result_id, destination, kind, sop_instance_uid, path, state, failures,
    created_at, due_at, ended_at, answer, sent_to)
SELECT old.id, series_id, result_id, destination, old.kind, sop_instance_uid, path, old.state, failures,
    results.created_at, due_at, old.ended_at, answer, sent_to
FROM old_deliveries old JOIN results ON results.id = result_id JOIN jobs ON jobs.id = job_id;
DROP TABLE old_deliveries;
CREATE INDEX deliveries_due ON deliveries (destination, due_at) WHERE state = 'pending';
CREATE INDEX deliveries_by_series ON deliveries (series_id);
CREATE INDEX deliveries_by_instance ON deliveries (instance_id) WHERE instance_id IS NOT NULL;

CREATE TABLE users (
    name TEXT PRIMARY KEY COLLATE NOCASE,
    password_hash TEXT NOT NULL,
    reader_name TEXT  -- a DICOM person name. Only a user who has one reviews findings.
) STRICT;

-- What people did, in the console or by a command.
CREATE TABLE activity (
    id INTEGER PRIMARY KEY,
    at REAL NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    series_id INTEGER REFERENCES series,
    detail TEXT
) STRICT;
CREATE INDEX activity_by_series ON activity (series_id);
