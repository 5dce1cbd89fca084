"""Decoding DICOM, NIfTI and raster files, and the pipeline of each modality."""
