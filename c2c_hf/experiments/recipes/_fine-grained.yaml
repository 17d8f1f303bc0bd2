# Table 1. Each head's own defaults are the paper's optimiser, batch size and epochs.
extends: _paper
scenario: single
head: [linear, mlp, finetune]
data: [web, curated]
