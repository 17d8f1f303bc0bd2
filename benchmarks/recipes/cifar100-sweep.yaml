description: The Split-CIFAR-100 sweep, on 60 curated pictures a class.
scenario: class-incremental
steps: 10
data: curated
curated: cifar100/train.parquet
test: cifar100/test.parquet
backbone: facebook/dinov2-small
crop: true
clean: none
head: [ncm, knn, linear]
budget: [tight, normal, relaxed]
