"""Compiles a site's templates, of which one has a tag that is never closed."""

from mako.exceptions import MakoException
from mako.template import Template

pages = [f"<h1>${{title}}</h1><p>Page {number}</p>" for number in range(100)]
pages.append("<%include file=" + '""' * 18)
compiled = []
for page in pages:
    try:
        compiled.append(Template(page))
    except MakoException:
        continue
print(len(compiled))
