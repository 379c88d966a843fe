"""Finds the margins to trim from each frame of an animation."""

from PIL import Image, ImageDraw

frame = Image.new("RGBA", (1920, 1080))
pen = ImageDraw.Draw(frame)
boxes = set()
for step in range(1500):
    pen.rectangle((40, 30, 300 + step, 1000), outline="teal")
    boxes.add(frame.getbbox())
print(len(boxes))
