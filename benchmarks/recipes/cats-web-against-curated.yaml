description: The cats scrape against curated pictures. Half of the curated set is trained on and half is tested on.
engine: [folder:cats/web]
test: cats/test
test_share: 0.5
suffix: cat
per_class: all
backbone: facebook/dinov2-small
crop: true
data: [web, curated, both]
variants:
  - {head: linear, clean: none, seed: [0, 1, 2]}
  - {head: gda, clean: auto}
