description: Class-incremental CIFAR-100, ten steps of ten classes.
# Tables 4, 5 and 14, and Appendix D.3. The paper gives no order of classes; here it is alphabetical.
extends: _continual
paper: split-cifar100
scenario: class-incremental
steps: 10
test: mteb/cifar100
curated: mteb/cifar100
downscale: 32
variants:
  - top_k: [null, 20, 50]
  - data: curated
  - {head: [ncm, knn], budget: null}
  - {budget: normal, downscale: false}
