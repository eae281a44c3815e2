"""The encoder and the LMM see what the expert sees."""

from base64 import b64decode, b64encode
from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageCms
from sklearn.datasets import load_sample_image

from aicl.io.images import anonymous_jpeg, browsers_show, decode
from tests.support.pictures import dicom, distance, saved, turned

PHOTO = Image.fromarray(load_sample_image("flower.jpg")).crop((0, 0, 500, 400)).resize((100, 80))
AS_SHOWN = """async (address) => {
  const image = Object.assign(new Image(), { src: address });
  try { await image.decode(); } catch { return null; }
  const canvas = Object.assign(document.createElement("canvas"), { width: image.width, height: image.height });
  const pen = Object.assign(canvas.getContext("2d"), { fillStyle: "white" });
  pen.fillRect(0, 0, image.width, image.height);
  pen.drawImage(image, 0, 0);
  return canvas.toDataURL();
}"""


def forms():
    faded, palette = PHOTO.convert("RGBA"), PHOTO.quantize(16)
    faded.putalpha(Image.linear_gradient("L").resize(PHOTO.size))
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_and_blue_swapped = srgb.replace(b"rXYZ", b"tXYZ").replace(b"bXYZ", b"rXYZ").replace(b"tXYZ", b"bXYZ")
    for orientation in range(1, 9):
        yield f"JPEG turned {orientation}", saved(PHOTO, "JPEG", exif=turned(orientation), quality=95)
    for kind in ("PNG", "WEBP"):
        yield f"{kind} turned", saved(PHOTO, kind, exif=turned(6))
        yield f"{kind} transparent", saved(faded, kind)
    yield "CMYK", saved(PHOTO.convert("CMYK"), "JPEG", quality=95)
    yield "colour profile", saved(PHOTO, "PNG", icc_profile=red_and_blue_swapped)
    yield "damaged profile", saved(PHOTO, "JPEG", icc_profile=b"not a profile")
    yield "palette with a transparent colour", saved(palette, "PNG", transparency=3)
    yield "grey with alpha", saved(faded.convert("LA"), "PNG")
    yield "one bit", saved(PHOTO.convert("L").point(lambda level: 255 * (level > 90)).convert("1"), "PNG")
    yield "animated", saved(palette, "GIF", save_all=True, append_images=[palette.rotate(180)], duration=60_000)
    yield "BMP", saved(PHOTO, "BMP")
    yield "a line", saved(PHOTO.resize((700, 1)), "PNG")
    yield "TIFF", saved(PHOTO, "TIFF")
    yield "DICOM", dicom(np.asarray(PHOTO), "RGB", 8)


@pytest.mark.reported("label-studio#6608")
def test_each_form_is_decoded_as_chromium_shows_it(browser):
    page, differing = browser.new_page(), {}
    for name, file in forms():
        shown = page.evaluate(AS_SHOWN, f"data:image/png;base64,{b64encode(file).decode()}")
        assert browsers_show(file) == bool(shown), name
        seen = Image.open(BytesIO(b64decode(shown.partition(",")[2]))) if shown else PHOTO
        for ours, allowed in ((decode(file, 224), 2), (Image.open(BytesIO(anonymous_jpeg(file, 768))), 5)):
            if ours.size != seen.size or distance(ours, seen) > allowed:
                differing[name] = ours.size == seen.size and distance(ours, seen)
    assert differing == {}
