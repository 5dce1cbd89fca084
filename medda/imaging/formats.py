# MOVED
# ruff: noqa
from medda.imaging.refs import format_of as format_of
from medda.imaging.refs import has_dicom_signature as has_dicom_signature
from medda.imaging.refs import other_half as other_half
