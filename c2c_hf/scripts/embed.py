"""Fill the feature cache, a share for each process: accelerate launch -m c2c_hf.scripts.embed SOURCE"""

import argparse
import sys
from collections.abc import Sequence

from accelerate import Accelerator

from c2c_hf.core.messages import C2CError
from c2c_hf.embed import Backbone
from c2c_hf.scripts.source import add_options, embed, read_source


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    options = parser.parse_args(arguments)
    accelerator = Accelerator()
    source = read_source(options)
    for line in source.unreadable:
        accelerator.print(f"Left out {line}", file=sys.stderr)
    for name in source.settings.backbone:
        features = embed(source.examples, Backbone.open(name), source.cache, accelerator)
        accelerator.print(f"{source.cache} holds the features of {len(features.vectors):,} pictures from {name}.")
    accelerator.end_training()


if __name__ == "__main__":
    try:
        main()
    except C2CError as error:
        sys.exit(str(error))
