description: The selectors on curated Flowers-102 pictures, with 20% wrong labels and 20% off-topic pictures added.
extends: update-drop-evidence
engine: [folder:flowers102/train]
test: flowers102/test
junk: junk
