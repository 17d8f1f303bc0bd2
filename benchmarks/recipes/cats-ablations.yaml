description: Top-k, cleaning, sampling and backbone, on the cats scrape.
engine: [folder:cats/web]
test: cats/test
suffix: cat
per_class: all
backbone: facebook/dinov2-small
crop: true
head: linear
clean: none
seed: [0, 1, 2]
variants:
  - top_k: [null, 10, 20, 50, 100]
  - clean: [c2c, auto]
  - sampling: uniform
  - backbone: [[microsoft/resnet-50], [google/siglip2-base-patch16-224]]
  - {head: gda, clean: [none, auto], seed: 0}
