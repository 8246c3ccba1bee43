"""Which series someone means by a UID, an accession number or a patient id."""

# An empty `:wanted` must not match the series that have no accession number.
_MATCHES = """series.id IN (
    SELECT id FROM series WHERE study_uid = NULLIF(TRIM(:wanted), '')
    UNION SELECT id FROM series WHERE series_uid = NULLIF(TRIM(:wanted), '')
    UNION SELECT id FROM series WHERE accession_number = NULLIF(TRIM(:wanted), '') COLLATE NOCASE
    UNION SELECT id FROM series WHERE patient_id = NULLIF(TRIM(:wanted), '') COLLATE NOCASE
    UNION SELECT series_id FROM instances WHERE sop_instance_uid = NULLIF(TRIM(:wanted), ''))"""


def is_wanted(wanted: str | None) -> str:
    """A condition on `series` that takes the parameter `:wanted`. None means all."""
    return "TRUE" if wanted is None else _MATCHES
