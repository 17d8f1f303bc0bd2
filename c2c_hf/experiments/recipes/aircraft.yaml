description: "FGVC Aircraft: web against curated pictures, for three heads."
extends: _fine-grained
paper: aircraft
test: mteb/FGVCAircraft
curated: mteb/FGVCAircraft
label_column: variant
suffix: aircraft  # Ours: the paper gives its suffix only for Flowers-102.
