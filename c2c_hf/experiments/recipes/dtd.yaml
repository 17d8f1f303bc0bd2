description: "Describable Textures: web against curated pictures, for three heads."
extends: _fine-grained
paper: dtd
test: mteb/dtd
curated: mteb/dtd
suffix: texture  # Ours: the paper gives its suffix only for Flowers-102.
