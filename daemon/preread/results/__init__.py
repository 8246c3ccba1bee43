"""From a reading to the DICOM objects that a PACS shows."""
