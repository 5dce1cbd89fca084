"""Chest studies as a radiography unit sends them."""

from io import BytesIO

import numpy as np
from pydicom import Dataset, uid


def radiograph(pixels: np.ndarray, number: int, image: int = 0, **tags: object) -> bytes:
    """One file of the study with this number, from rows × columns in 0 to 1."""
    file = Dataset()
    file.update(
        {
            "SOPClassUID": uid.ComputedRadiographyImageStorage,
            "StudyInstanceUID": study_uid(number),
            "SeriesInstanceUID": f"{study_uid(number)}.{image + 1}",
            "SOPInstanceUID": f"{study_uid(number)}.{image + 1}.1",
            "PatientID": f"P{number}",
            "PatientName": f"Test^Patient{number}",
            "AccessionNumber": f"A{number}",
            "StudyDate": "20250331",
            "StudyTime": "093000",
            "Modality": "CR",
            "BodyPartExamined": "CHEST",
            "ViewPosition": "PA",
            "Manufacturer": "Acme",
            "SoftwareVersions": "1.0",
            **tags,
        }
    )
    stored = np.rint(4095 * pixels).astype(np.uint16)
    file.set_pixel_data(stored, "MONOCHROME2", 12, generate_instance_uid=False)
    file.save_as(content := BytesIO(), enforce_file_format=True)
    return content.getvalue()


def study_uid(number: int) -> str:
    return f"2.25.{1000 + number}"
