description: Class-incremental EvoTrends, a step a year. Harvest it first with dataset_scripts/build_evotrends.py.
# Table 7. The class list is not the authors', so the results are not comparable with theirs.
# For a harvest elsewhere: --test PLACE --engine table:PLACE.
extends: _paper
paper: evotrends
scenario: class-incremental
step_column: year
engine: [table:evotrends]
test: evotrends
variants:
  - {head: linear, budget: [normal, tight, relaxed]}
  - head: [ncm, knn]
  # The paper's baseline is CLIP ResNet-50, whose text tower transformers cannot load. The nearest that it can:
  # --set head=zero-shot --backbone openai/clip-vit-base-patch32
