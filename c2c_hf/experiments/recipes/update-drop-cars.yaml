description: Softly Update-Drop against the methods that its paper compares it with, on Stanford Cars.
extends: _update-drop
paper: update-drop-cars
test: mteb/StanfordCars
curated: mteb/StanfordCars
suffix: car
