"""Removes the comments from a migration that was written on Windows."""

import sqlparse

steps = [f"ALTER TABLE orders ADD note{number} text; -- for ticket {number}" for number in range(60)]
steps.append("UPDATE orders /* To do:" + "\r\n" * 22 + "ask finance */ SET paid = 1;")
print(len(sqlparse.format("\r\n".join(steps), strip_comments=True)))
