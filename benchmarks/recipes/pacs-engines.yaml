description: Each engine alone and all together. Three curated PACS domains stand in for engines, tested on the fourth.
engine:
  - [folder:pacs/train/photo, folder:pacs/train/cartoon, folder:pacs/train/sketch]
  - [folder:pacs/train/photo]
  - [folder:pacs/train/cartoon]
  - [folder:pacs/train/sketch]
test: pacs/test/art
per_class: all
backbone: facebook/dinov2-small
crop: true
head: linear
clean: none
seed: [0, 1, 2]
