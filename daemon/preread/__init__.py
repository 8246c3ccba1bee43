"""A DICOM node that reads a study before the radiologist opens it."""

__version__ = "0.1.0"
