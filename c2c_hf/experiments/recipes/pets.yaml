description: "Oxford-IIIT Pets: web against curated pictures, for three heads."
extends: _fine-grained
paper: pets
test: mteb/OxfordPets
curated: mteb/OxfordPets
suffix: pet  # Ours: the paper gives its suffix only for Flowers-102.
