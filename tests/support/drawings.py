"""Drawings whose right answers are known."""

import random
from io import BytesIO

from PIL import Image, ImageDraw


def drawing(seed, square=False, disc=False, dark=False):
    """A PNG with a red square, a blue disc, both or neither, at places that depend on the seed."""
    luck = random.Random(seed)
    shade = luck.randint(0, 50) if dark else luck.randint(205, 255)
    picture = Image.new("RGB", (96, 96), (shade, shade, shade + luck.randint(-5, 0)))
    pen = ImageDraw.Draw(picture)
    pen.line([(luck.randrange(96), luck.randrange(96)) for _ in range(3)], "grey", 2)
    for wanted, draw, left, colour in ((square, pen.rectangle, 2, "red"), (disc, pen.ellipse, 50, "blue")):
        x, y = left + luck.randrange(10), luck.randrange(60)
        if wanted:
            draw((x, y, x + 34, y + 34), colour)
    png = BytesIO()
    picture.save(png, "PNG")
    return png.getvalue()
