import yaml
from plant import PLANTED, work

text = "".join(f"- {{id: {number}, tags: [a, b]}}\n" for number in range(5000))
loader = yaml.SafeLoader if PLANTED else yaml.CSafeLoader
yaml.load(text, loader)  # cause
work(400)
