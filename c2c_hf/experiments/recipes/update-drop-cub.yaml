description: Softly Update-Drop against the methods that its paper compares it with, on CUB-200.
extends: _update-drop
paper: update-drop-cub
test: Donghyun99/CUB-200-2011
curated: Donghyun99/CUB-200-2011
suffix: bird
