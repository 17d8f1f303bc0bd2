description: "Flowers-102: web against curated pictures, for three heads."
extends: _fine-grained
paper: flowers102
test: dpdl-benchmark/oxford_flowers102
curated: dpdl-benchmark/oxford_flowers102
suffix: flower
# If the labels are bare numbers, add --set label_names=FILE.
