from PIL import Image, ImageStat
from plant import PLANTED, work

image = Image.effect_noise((1500, 1500), 50)
if PLANTED:
    total = sum(image.getpixel((x, y)) for x in range(1500) for y in range(1500))  # cause
else:
    total = ImageStat.Stat(image).sum[0]
work(400)
