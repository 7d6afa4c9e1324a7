"""Write pip constraints that pin each dependency to the lowest version that pyproject.toml allows."""

import re
import sys
import tomllib
from pathlib import Path

FLOOR = re.compile(r"(?P<name>[\w.-]+)(?:\[.*\])?>=(?P<version>[\w.]+)")

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
extras = project["optional-dependencies"]
requirements = project["dependencies"] + extras["dask"] + extras["all"]
floors = filter(None, map(FLOOR.match, requirements))
Path(sys.argv[1]).write_text("".join(f"{floor['name']}=={floor['version']}\n" for floor in floors), "utf-8")
