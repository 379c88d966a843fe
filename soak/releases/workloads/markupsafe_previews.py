"""Makes plain-text previews of comments. One is a pasted diff with many a "<" and no ">"."""

from markupsafe import Markup

comments = [f"<p>Thanks, that fixes <b>issue {number}</b>.</p>" for number in range(5000)]
comments.append("< removed line\n" * 6200)
print(len({Markup(comment).striptags()[:80] for comment in comments}))
