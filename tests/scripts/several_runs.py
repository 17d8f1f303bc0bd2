"""Runs the training script once for each list of arguments in a JSON file, to pay for the imports once."""

import json
import sys
from pathlib import Path

from accelerate import Accelerator, PartialState

from c2c_hf.scripts import train

if __name__ == "__main__":
    assert PartialState(cpu=True).num_processes == 2
    Accelerator.end_training = lambda self: None  # It would end the process group, which the next run needs.
    for arguments in json.loads(Path(sys.argv[1]).read_text()):
        train.main(arguments)
    PartialState().destroy_process_group()
