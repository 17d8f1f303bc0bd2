description: "Stanford Cars: web against curated pictures, for three heads."
extends: _fine-grained
paper: cars
test: mteb/StanfordCars
curated: mteb/StanfordCars
suffix: car  # Ours: the paper gives its suffix only for Flowers-102.
