"""From DICOM pixels to findings. Knows no network, queue or database."""

import os

# Its official builds report to their maker, unless this is set before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
