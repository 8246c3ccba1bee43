-- The order says STAT or HIGH.
ALTER TABLE series ADD COLUMN urgent INTEGER NOT NULL DEFAULT 0;

-- The lowest goes first: urgent, radiograph, CT, shadow. The state may now also be 'cancelled'.
ALTER TABLE jobs ADD COLUMN priority INTEGER NOT NULL DEFAULT 1;
UPDATE jobs SET priority = 2 WHERE kind = 'ct' AND state IN ('waiting', 'running');
-- A series is read while a late slice may still come. Its outcome is not committed before this.
ALTER TABLE jobs ADD COLUMN not_before REAL NOT NULL DEFAULT 0;
-- For a job that follows another: the analyses in shadow that were put off, as a JSON list.
ALTER TABLE jobs ADD COLUMN deferred TEXT;
DROP INDEX jobs_by_state;
CREATE INDEX jobs_by_state ON jobs (state, priority);

CREATE INDEX instances_by_association ON instances (association_id);
