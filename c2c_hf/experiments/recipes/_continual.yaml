# Tables 4, 5 and 14.
extends: _paper
head: linear
budget: [normal, tight, relaxed]
variants:
  - top_k: [null, 20, 50]
  - data: curated
  - {head: [ncm, knn], budget: null}
