"""Measures a table's cells, to align its columns in a terminal."""

from wcwidth import wcswidth

towns = ["東京都千代田区", "Zürich Hauptbahnhof", "서울특별시", "Saint-Étienne"]
cells = [f"{towns[number % 4]} platform {number}" for number in range(220_000)]
print(max(wcswidth(cell) for cell in cells))
