description: The selectors on your own clean pictures with known noise added, and their plots. Runs on a CPU.
# c2c run update-drop-evidence --engine folder:TRAIN --test TEST --set junk=FOLDER
# The paper's central claim is in selection-*-score-and-loss.png: its score should single out the off-topic
# pictures, where the loss is high for the mislabelled ones too.
extends: _update-drop
engine: [folder:train]
test: test
junk: junk
junk_share: 0.2
wrong_labels: 0.2
per_class: all
backbone: facebook/dinov2-small
head: linear
validation: null
