"""Prints the oldest release of each dependency that pyproject.toml allows, as pip constraints."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for requirement in project["dependencies"] + extras["tracker"] + extras["server"] + extras["all"]:
    if not requirement.startswith("facetrack["):
        name, floor = re.split(">=|[,;]", requirement)[:2]
        print(f"{name}=={floor}")
