"""One picture in the forms that users' files take."""

from io import BytesIO

import numpy as np
from PIL import ExifTags, Image
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate
from pydicom.uid import ExplicitVRLittleEndian, SecondaryCaptureImageStorage


def saved(image, kind, **options):
    file = BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def turned(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


def distance(one, other):
    return np.abs(np.asarray(one.convert("RGB"), float) - np.asarray(other.convert("RGB"), float)).mean()


def dicom(pixels, colours="MONOCHROME2", bits=12, syntax=ExplicitVRLittleEndian, frame=None, **attributes):
    """`frame` holds the pixels in a compression that pydicom cannot write."""
    dataset, file = Dataset(), BytesIO()
    dataset.file_meta = FileMetaDataset()
    dataset.update({"SOPClassUID": SecondaryCaptureImageStorage, "PatientName": "Patient^Name"})
    dataset.set_pixel_data(pixels, colours, bits)
    dataset.update(attributes)
    if frame:
        dataset.PixelData = encapsulate([frame])
    elif syntax.is_compressed:
        dataset.compress(syntax)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()
