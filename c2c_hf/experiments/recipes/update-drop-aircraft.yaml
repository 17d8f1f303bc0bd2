description: Softly Update-Drop against the methods that its paper compares it with, on FGVC Aircraft.
extends: _update-drop
paper: update-drop-aircraft
test: mteb/FGVCAircraft
curated: mteb/FGVCAircraft
label_column: variant
suffix: aircraft
