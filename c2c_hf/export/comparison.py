"""What an ONNX file loses against the full model."""

from dataclasses import dataclass
from pathlib import Path

from c2c_hf.core.examples import Examples
from c2c_hf.core.messages import Progress, counted
from c2c_hf.estimate import paired_margin
from c2c_hf.export.onnx_folder import run_onnx
from c2c_hf.model import Classifier


@dataclass(frozen=True)
class Comparison:
    """All but `pictures` and `held_out` are shares of the pictures."""

    pictures: int
    held_out: bool  # Neither model was trained on them.
    accuracy: float  # By the labels that the pictures have in the project, of which a few are wrong.
    full_accuracy: float
    margin: float  # Half the width of a 95% interval for the difference between those two.
    same_label: float
    same_unknown: float  # Both models say "none of these", or neither does.

    def __str__(self) -> str:
        pictures = counted(self.pictures, "held-out picture" if self.held_out else "training picture")
        lost = 100 * (self.full_accuracy - self.accuracy)
        return (
            f"On {pictures} it gets {self.accuracy:.1%} right and the full model {self.full_accuracy:.1%}: "
            f"it {'gains' if lost < 0 else 'loses'} {abs(lost):.1f} ± {100 * self.margin:.1f} points.\n"
            f'The two agree on the label for {self.same_label:.1%}, and on "none of these" for {self.same_unknown:.1%}.'
        )


def compare(
    onnx: bytes,
    full: Classifier,
    test: Examples,
    *,
    held_out: bool,
    cache: Path | None,
    progress: Progress,
) -> Comparison:
    pictures, labels = test.pictures or (), test.labels
    scores, unknown = run_onnx(onnx, pictures, progress)
    features = full.features(pictures, cache, progress=progress)
    said, full_said = scores.argmax(axis=1), full.head.logits(features).argmax(axis=1)
    full_unknown = full.novelty.is_unknown(features) if full.novelty else False
    return Comparison(
        pictures=len(pictures),
        held_out=held_out,
        accuracy=float((said == labels).mean()),
        full_accuracy=float((full_said == labels).mean()),
        margin=paired_margin(said == labels, full_said == labels),
        same_label=float((said == full_said).mean()),
        same_unknown=float((unknown == full_unknown).mean()),
    )
