description: Softly Update-Drop over backbones, pictures a class, drop rate, omega, its parts, and labelled plus web.
# On CUB-200, or with --set extends=update-drop-cars and so on. The paper's text gives no grid of drop rates
# or omegas, so those two are ours.
extends: update-drop-cub
variants:
  - backbone: [[timm/vgg16.tv_in1k], [timm/vgg19.tv_in1k], [microsoft/resnet-18], [microsoft/resnet-34], [microsoft/resnet-50]]
  - per_class: [50, 75, 100]
  - drop_rate: [0.15, 0.2, 0.25, 0.3, 0.35]
  - omega: [0.3, 0.4, 0.5, 0.6, 0.7, 0.8]
  - {backbone: microsoft/resnet-18, normalise: false, smooth: false, drop: false}
  - {backbone: microsoft/resnet-18, normalise: true, smooth: [false, true], drop: [false, true]}
  - backbone: [[timm/vgg16.tv_in1k], [microsoft/resnet-18], [microsoft/resnet-50]]
    data: [curated, both]
    validation: null  # Every labelled picture is trained on.
    early_stop: none
