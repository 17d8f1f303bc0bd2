description: Ten steps of ten CIFAR-100 classes, on 60 curated pictures a class.
extends: cifar100-sweep.yaml
budget: null
variants:
  - {head: [gda, ncm, knn]}
  - {head: linear, budget: [tight, normal, relaxed, 100], seed: [0, 1, 2]}
