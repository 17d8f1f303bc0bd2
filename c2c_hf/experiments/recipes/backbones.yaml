description: The paper's six backbones, on Pets or with --set extends=cars and so on.
# Tables 2, 9 and 12. The timm/ backbones need the `timm` extra.
extends: pets
head: [linear, mlp]
variants:
  - backbone:
      - [mocov3-resnet50]
      - [microsoft/resnet-50]
      - [timm/deit3_base_patch16_224.fb_in22k_ft_in1k]
      - [timm/resnet50_clip.openai]
      - [openai/clip-vit-base-patch32]
      - [openai/clip-vit-base-patch16]
  - {head: zero-shot, data: web, backbone: openai/clip-vit-base-patch16}
