# "Exploiting Web Images for Fine-Grained Visual Recognition by Eliminating Noisy Samples and Utilizing Hard Ones".
# The authors used a ready-made web set: to train on such a folder of class folders, give --engine folder:PATH.
scenario: single
engine: [bing]
per_class: 100
backbone: timm/vgg16.tv_in1k  # Needs the `timm` extra.
crop: true
head: finetune
clean: update-drop
sampling: uniform
release: journal
drop_rate: 0.25
ramp_epochs: 10
omega: 0.5
labelled_omega: 0.8
validation: 2000
variants:
  - clean: [update-drop, loss-drop, batch-drop, co-teaching, decoupling, peer-drop, co-teaching-update-drop]
  - {drop: false, smooth: false, normalise: false}  # No cleaning, on the same loop.
  - release: conference
