"""Small pictures for looking through many images."""

from io import BytesIO

from PIL import Image

from aicl.io.images import shrunk

# In pixels, at the longest.
THUMBNAIL_SIDE = 256


def thumbnail(picture: Image.Image) -> bytes:
    """A JPEG file of about 10 kB, with no metadata."""
    jpeg = BytesIO()
    shrunk(picture, THUMBNAIL_SIDE).save(jpeg, "JPEG", quality=82)
    return jpeg.getvalue()
