description: "Birdsnap (a subset): web against curated pictures, for three heads."
extends: _fine-grained
paper: birdsnap
test: mteb/birdsnap
curated: mteb/birdsnap
label_column: common
suffix: bird  # Ours: the paper gives its suffix only for Flowers-102.
