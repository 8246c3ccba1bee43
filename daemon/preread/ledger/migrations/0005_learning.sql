-- Bundles that `preread models` has installed. Of an analysis's promoted ones, the highest rank is active.
CREATE TABLE deployments (
    sha256 TEXT PRIMARY KEY,
    analysis TEXT NOT NULL,
    role TEXT NOT NULL,  -- candidate, promoted, retired
    rank INTEGER NOT NULL,
    since REAL NOT NULL
) STRICT;

-- The hash of a bundle on trial. Such a job's results have the state 'candidate', and touch no others.
ALTER TABLE jobs ADD COLUMN candidate TEXT;
CREATE INDEX jobs_by_candidate ON jobs (candidate) WHERE candidate IS NOT NULL;

-- JSON: where each finding lies. Without it, a result cannot be reviewed.
ALTER TABLE results ADD COLUMN places TEXT;
-- 'doubt' if a finding needs review, 'sample' if the result was drawn at random, and else 'other'.
ALTER TABLE results ADD COLUMN stratum TEXT;
-- How many results of its kind it stands for.
ALTER TABLE results ADD COLUMN weight REAL NOT NULL DEFAULT 0;
ALTER TABLE results ADD COLUMN queued INTEGER NOT NULL DEFAULT 0;
CREATE INDEX results_queued ON results (stratum, id) WHERE queued;
-- The model's result, if this one is a reader's correction of it.
ALTER TABLE results ADD COLUMN amends INTEGER REFERENCES results;
CREATE INDEX results_amending ON results (amends) WHERE amends IS NOT NULL;

CREATE TABLE reviews (
    id INTEGER PRIMARY KEY,
    result_id INTEGER NOT NULL REFERENCES results,
    reader TEXT NOT NULL,
    blind INTEGER NOT NULL,  -- given before the model's answer was shown, and not final
    answers TEXT NOT NULL,  -- JSON: a value for each finding, by its index
    agreed INTEGER NOT NULL,
    at REAL NOT NULL
) STRICT;
CREATE INDEX reviews_by_result ON reviews (result_id);

-- For each first reading: an analysis's score, or whether a source was declined.
CREATE TABLE observations (
    id INTEGER PRIMARY KEY,
    signal TEXT NOT NULL,  -- an analysis, or 'declined radiograph' or 'declined ct'
    bundle TEXT NOT NULL,
    station TEXT NOT NULL,
    value REAL NOT NULL,
    doubtful INTEGER NOT NULL,
    at REAL NOT NULL
) STRICT;
CREATE INDEX observations_by_station ON observations (signal, bundle, station);
CREATE INDEX observations_by_signal ON observations (signal, bundle);
CREATE INDEX observations_by_time ON observations (at);
