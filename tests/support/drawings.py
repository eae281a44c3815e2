"""Drawings whose right answers are known."""

import random
from base64 import b64encode
from io import BytesIO
from xml.sax.saxutils import quoteattr

from PIL import Image, ImageDraw

from label_config import template
from tests.support.users import choice

SHAPES = template("single_choice", ["square", "disc"]).replace("$aicl_evidence", "-")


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


def inline(png):
    return f"data:image/png;base64,{b64encode(png).decode()}"


def config_of(**controls):
    """A config with a Choices tag for each list of classes. A set makes it multi-label."""
    tags = (
        f'<Choices name="{name}" toName="image" choice="{"multiple" if isinstance(classes, set) else "single"}">'
        + "".join(f"<Choice value={quoteattr(value)}/>" for value in sorted(classes))
        + "</Choices>"
        for name, classes in controls.items()
    )
    return f'<View><Image name="image" value="$image"/>{"".join(tags)}</View>'


def import_shapes(project, seeds, labelled=False, dark=False):
    names = ["square" if seed % 2 else "disc" for seed in seeds]
    images = [inline(drawing(seed, dark=dark, **{name: True})) for seed, name in zip(seeds, names, strict=True)]
    tasks = [{"data": {"image": image, "hospital": str(dark)}} for image in images]
    for task, name in zip(tasks, names, strict=True) if labelled else ():
        task["annotations"] = [{"result": [choice(name)]}]
    return project.import_tasks(tasks, names)
