"""Picks the releases that satisfy each requirement, as a resolver does."""

from packaging.specifiers import SpecifierSet
from packaging.version import Version

releases = [Version(f"{major}.{minor}.0") for major in range(20) for minor in range(25)]
requirements = [SpecifierSet(f">={number % 5}.2,<={number % 9 + 11}.0") for number in range(240)]
print(sum(len(list(requirement.filter(releases))) for requirement in requirements))
