description: A scrape of sea animals, as it is and scaled down to 32 px, tested on the four classes it shares with CIFAR-100.
engine: [folder:sea/web]
test: cifar100/test.parquet
classes: [crab, dolphin, lobster, turtle]
per_class: all
backbone: facebook/dinov2-small
crop: true
head: linear
clean: none
downscale: [false, true]
seed: [0, 1, 2]
