description: Six steps of two cat breeds, from uncurated search results, on the default backbone.
scenario: class-incremental
steps: 6
engine: [folder:cats/web]
test: cats/test
suffix: cat
per_class: 200
variants:
  - {head: gda, clean: auto}
  - {head: gda, clean: auto, scenario: single, steps: null}
  - {head: [linear, mlp], clean: none, budget: [tight, normal, relaxed, null], seed: [0, 1, 2]}
  - {head: [ncm, knn, zero-shot], clean: none}
