"""Records the provenance of a workflow's files, with a bundle for each step."""

from prov.identifier import Namespace
from prov.model import ProvDocument

data = Namespace("data", "urn:example:data:")
files = [data[f"file{number}"] for number in range(1200)]
document = ProvDocument()
run = document.add_namespace("run", "urn:example:run:")
for step in range(240):
    bundle = document.bundle(run[f"step{step}"])
    for file in files[step * 5 : step * 5 + 5]:
        bundle.entity(file)
print(len(list(document.bundles)))
