"""Finds the contrast of each tile of a photograph."""

from PIL import Image, ImageStat

photo = Image.merge("RGB", [Image.effect_noise((640, 640), 70) for _ in range(3)])
tiles = [photo.crop((x, y, x + 32, y + 32)) for x in range(0, 608, 5) for y in range(0, 608, 5)]
print(sum(high - low > 100 for tile in tiles for low, high in ImageStat.Stat(tile).extrema))
