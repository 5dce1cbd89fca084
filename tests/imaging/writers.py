"""Small image files in every format, for tests."""

import nibabel
import numpy as np
from imagecodecs import jpeg8_encode, jpegls_encode
from PIL import Image
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate

AXIAL = (1, 0, 0, 0, 1, 0)
SAGITTAL = (0, 1, 0, 0, 0, -1)
CORONAL = (1, 0, 0, 0, 0, -1)


def picture(rows=48, columns=64, seed=0):
    """uint8 from 0 to 255 with no symmetry, so that a flip or a transposition shows."""
    down, across = np.mgrid[:rows, :columns]
    values = 60 * down / rows + 120 * across / columns
    values += np.random.default_rng(seed).uniform(0, 40, values.shape)
    values[: rows // 4, : columns // 3] = 255
    values[-1, 0] = 0
    return values.astype(np.uint8)


def colour_picture(rows=48, columns=64):
    grey = picture(rows, columns)
    return np.dstack([grey, grey[::-1] // 2, 255 - grey])


def write_raster(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def item(**tags):
    """A dataset to put in a sequence."""
    dataset = Dataset()
    dataset.update(tags)
    return dataset


def table(first, entries, bits):
    """An item of a modality or VOI LUT sequence."""
    lut = Dataset()
    lut.add_new("LUTDescriptor", "SS" if first < 0 else "US", [len(entries), first, bits])
    lut.add_new("LUTData", "OW", np.asarray(entries, "<u2").tobytes())
    return lut


def dicom(pixels, photometric="MONOCHROME2", bits=None, **tags):
    dataset = item(SOPClassUID=uid.DigitalXRayImageStorageForPresentation, Modality="DX")
    dataset.file_meta = FileMetaDataset()
    dataset.set_pixel_data(pixels, photometric, bits or 8 * pixels.itemsize)
    dataset.update(tags)
    return dataset


def write_dicom(path, pixels, photometric="MONOCHROME2", bits=None, syntax=None, **tags):
    dataset = dicom(pixels, photometric, bits, **tags)
    if syntax == uid.JPEGLosslessSV1:
        stream = jpeg8_encode(pixels, lossless=True, bitspersample=dataset.BitsStored)
        with_stream(dataset, syntax, stream)
    elif syntax == uid.JPEGLSLossless:
        with_stream(dataset, syntax, jpegls_encode(pixels))
    elif syntax and syntax.is_compressed:
        dataset.compress(syntax)
    elif syntax:
        dataset.file_meta.TransferSyntaxUID = syntax
    return save(path, dataset)


def with_stream(dataset, syntax, stream):
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.add_new("PixelData", "OB", encapsulate([stream]))
    return dataset


def save(path, dataset):
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def write_series(folder, slices, orientation=AXIAL, prefix="IM", series_uid=None, **tags):
    """MR slices that advance along their normal, under names and numbers in another order."""
    normal = np.cross(orientation[:3], orientation[3:])
    numbers = np.random.default_rng(1).permutation(len(slices)).tolist()
    tags = {
        "SOPClassUID": uid.MRImageStorage,
        "Modality": "MR",
        "SeriesInstanceUID": series_uid or uid.generate_uid(),
        "ImageOrientationPatient": list(orientation),
        **tags,
    }
    return [
        write_dicom(
            folder / f"{prefix}{number:04}",
            np.ascontiguousarray(one_slice),
            ImagePositionPatient=(2.5 * (depth - 3) * normal).tolist(),
            **{"InstanceNumber": number, **tags},
        )
        for depth, (number, one_slice) in enumerate(zip(numbers, slices, strict=True))
    ]


def volume(slices=10, rows=14, columns=12):
    """Axial slices from the feet up, as a radiologist views them."""
    return np.stack([picture(rows, columns, seed) for seed in range(slices)])


def write_nifti(path, slices):
    """Store axial slices (or time × slices) in LPS order."""
    nibabel.Nifti1Image(slices.T, np.diag([-1.0, -1.0, 2.0, 1.0])).to_filename(path)
    return path


def write_in_every_encoding(folder, grey):
    """One uint8 picture as 8- and 16-bit PNG and as four kinds of 12-bit DICOM, by name."""
    deep = np.rint(grey * (4095 / 255)).astype(np.uint16)
    return {
        "png8": write_raster(folder / "8.png", grey),
        "png16": write_raster(folder / "16.png", grey.astype(np.uint16) * 257),
        "monochrome1": write_dicom(folder / "m1.dcm", 4095 - deep, "MONOCHROME1", 12),
        "monochrome2": write_dicom(folder / "m2.dcm", deep, bits=12),
        "jpeg_lossless": write_dicom(folder / "jl.dcm", deep, bits=12, syntax=uid.JPEGLosslessSV1),
        "jpeg_2000": write_dicom(folder / "j2.dcm", deep, bits=12, syntax=uid.JPEG2000Lossless),
    }
