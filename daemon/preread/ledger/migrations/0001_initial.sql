-- Times are seconds since 1970, UTC. Paths are relative to the spool.

CREATE TABLE senders (
    ae_title TEXT PRIMARY KEY,
    whole_series_seen INTEGER NOT NULL DEFAULT 0,  -- in a row
    demoted_at REAL
) STRICT;

CREATE TABLE associations (
    id INTEGER PRIMARY KEY,
    sender TEXT NOT NULL REFERENCES senders,
    address TEXT NOT NULL,
    state TEXT NOT NULL,  -- open, released, broken
    opened_at REAL NOT NULL,
    ended_at REAL
) STRICT;
CREATE INDEX associations_open ON associations (state) WHERE state = 'open';

-- One series UID under two patients or studies is two series.
CREATE TABLE series (
    id INTEGER PRIMARY KEY,
    series_uid TEXT NOT NULL,
    owner_digest TEXT NOT NULL,
    study_uid TEXT NOT NULL,
    patient_id TEXT NOT NULL,
    accession_number TEXT NOT NULL,
    state TEXT,  -- of its CT slices: receiving, complete
    UNIQUE (series_uid, owner_digest)
) STRICT;
CREATE INDEX series_receiving ON series (state) WHERE state = 'receiving';

-- One row for each distinct copy received.
CREATE TABLE instances (
    id INTEGER PRIMARY KEY,
    series_id INTEGER NOT NULL REFERENCES series,
    association_id INTEGER NOT NULL REFERENCES associations,
    sop_class_uid TEXT NOT NULL,
    sop_instance_uid TEXT NOT NULL,
    exposure_uid TEXT NOT NULL,
    kind TEXT NOT NULL,  -- radiograph, ct, other
    reason_not_read TEXT,
    position_mm REAL,
    path TEXT NOT NULL,
    file_digest TEXT NOT NULL,
    received_at REAL NOT NULL
) STRICT;
CREATE INDEX instances_by_uid ON instances (sop_instance_uid);
CREATE INDEX instances_by_series ON instances (series_id);

CREATE TABLE jobs (
    id INTEGER PRIMARY KEY,
    series_id INTEGER NOT NULL REFERENCES series,
    kind TEXT NOT NULL,
    source_uid TEXT NOT NULL,  -- a radiograph's instance UID, or a CT's series UID
    exposure_uid TEXT NOT NULL,
    state TEXT NOT NULL,  -- waiting, running, done, parked
    attempt TEXT,  -- the folder of the attempt that is running, or that was committed
    attempts_lost INTEGER NOT NULL DEFAULT 0,
    created_at REAL NOT NULL,
    ended_at REAL
) STRICT;
CREATE INDEX jobs_by_source ON jobs (source_uid);
CREATE INDEX jobs_by_exposure ON jobs (exposure_uid);
CREATE INDEX jobs_by_state ON jobs (state, kind DESC);

CREATE TABLE job_instances (
    job_id INTEGER NOT NULL REFERENCES jobs,
    instance_id INTEGER NOT NULL REFERENCES instances,
    PRIMARY KEY (job_id, instance_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE results (
    id INTEGER PRIMARY KEY,
    job_id INTEGER NOT NULL REFERENCES jobs,
    analysis TEXT NOT NULL,  -- empty where no analysis got to see the source
    revision INTEGER NOT NULL,
    status TEXT NOT NULL,  -- analysed, declined, failed
    state TEXT NOT NULL,  -- current, replaced, withdrawn, redundant
    identity TEXT,  -- null unless it was issued as DICOM objects
    pixel_digest TEXT NOT NULL,
    verdict_digest TEXT NOT NULL,
    bundles TEXT NOT NULL,  -- JSON: the hash of each bundle that was active
    summary TEXT NOT NULL,  -- JSON, as a line of `preread analyze --json`
    created_at REAL NOT NULL
) STRICT;
CREATE INDEX results_by_job ON results (job_id);

CREATE TABLE deliveries (
    id INTEGER PRIMARY KEY,
    result_id INTEGER NOT NULL REFERENCES results,
    destination TEXT NOT NULL,
    kind TEXT NOT NULL,
    sop_instance_uid TEXT NOT NULL,
    path TEXT NOT NULL,
    state TEXT NOT NULL,  -- pending, delivered, cancelled
    failures INTEGER NOT NULL DEFAULT 0,
    due_at REAL NOT NULL,
    delivered_at REAL,
    answer TEXT,  -- the last warning or failure
    UNIQUE (result_id, destination, kind)
) STRICT;
CREATE INDEX deliveries_due ON deliveries (destination, due_at) WHERE state = 'pending';
