description: Domain-incremental PACS, from photos to art, cartoons and sketches.
extends: _continual
paper: pacs
scenario: domain-incremental
steps: [photo, {name: art_painting, suffix: art}, cartoon, sketch]
test: flwrlabs/pacs
# This dataset has one split, and the paper trains on 8K of its 10K pictures. With your own split, give
# --test and --curated.
test_share: 0.2
