"""From DICOM pixels to findings. Knows no network, queue or database."""
