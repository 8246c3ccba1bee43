-- The subject of the sender's TLS certificate.
ALTER TABLE associations ADD COLUMN certificate TEXT;

-- Of the pixel data as it was encoded. It tells a correction from a clash of UIDs without decoding.
ALTER TABLE instances ADD COLUMN encoded_pixels_digest TEXT;
-- When the file was last stored, or null once retention has removed it.
ALTER TABLE instances ADD COLUMN kept_since REAL;
-- Copies with the same bytes used to share a file. It goes with the latest of them.
UPDATE instances SET kept_since = received_at WHERE id IN (SELECT MAX(id) FROM instances GROUP BY path);
CREATE INDEX instances_kept ON instances (kept_since) WHERE kept_since IS NOT NULL;
CREATE INDEX instances_kept_by_path ON instances (path) WHERE kept_since IS NOT NULL;

-- When an object last came, or null once retention has emptied the patient fields.
ALTER TABLE series ADD COLUMN named_since REAL;
UPDATE series SET named_since = (SELECT MAX(received_at) FROM instances WHERE series_id = series.id);
CREATE INDEX series_named ON series (named_since) WHERE named_since IS NOT NULL;
CREATE INDEX series_by_study ON series (study_uid);

-- Retention had removed some of the series' slices before the job was made.
ALTER TABLE jobs ADD COLUMN partial INTEGER NOT NULL DEFAULT 0;
CREATE INDEX jobs_by_series ON jobs (series_id);
CREATE INDEX jobs_with_folder ON jobs (attempt) WHERE attempt IS NOT NULL;

-- AE title, host and port. The state may now also be 'dropped', by an operator.
ALTER TABLE deliveries ADD COLUMN sent_to TEXT;
ALTER TABLE deliveries RENAME COLUMN delivered_at TO ended_at;
