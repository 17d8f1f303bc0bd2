description: Four PACS domains in turn, on 40 curated pictures a class and domain.
scenario: domain-incremental
steps: [photo, art, cartoon, sketch]
engine: [folder:pacs/train]
test: pacs/test
backbone: facebook/dinov2-small
crop: true
variants:
  - {head: gda, clean: auto}
  - {head: linear, clean: none, budget: [tight, normal, relaxed, 100], seed: [0, 1, 2]}
  - {head: [ncm, knn], clean: none}
