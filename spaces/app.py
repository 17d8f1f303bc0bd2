"""The Space. `c2c push` puts the package, and the names of the model and its dataset, beside this file."""

import json
from pathlib import Path

from c2c_hf.app import serve_space

if __name__ == "__main__":
    pushed = json.loads(Path(__file__).with_name("space.json").read_bytes())
    # Visitors search with the default engines. To choose others, add for example engine=["openverse"].
    serve_space(pushed["model"], pushed["dataset"])
