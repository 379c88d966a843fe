"""Validates settings against a specification in which one rule has lost its closing brackets."""

from configobj import ConfigObj
from configobj.validate import Validator

rules = [f"port{number} = integer(1, 65535)" for number in range(200)]
rules.append("mode = " + "option(" * 10_000)
values = [f"port{number} = {8000 + number}" for number in range(200)]
settings = ConfigObj([*values, "mode = fast"], configspec=rules)
print(settings.validate(Validator()) is True)
