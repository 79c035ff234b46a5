"""Writes the JSON Schema of target files, which editors and `launchfit targets --schema` read."""

import json
from pathlib import Path

from launchfit.targets import user_file

path = Path(user_file.__file__).with_name("data") / "schema.json"
path.write_text(json.dumps(user_file.file_schema(), indent=2) + "\n")
