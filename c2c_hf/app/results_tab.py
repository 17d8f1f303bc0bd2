"""Results: the estimate beside zero-shot, test photos, and a confusion matrix whose cells open their pictures."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from starlette.responses import Response

from c2c_hf.app import jobs
from c2c_hf.app.learn_tab import unquoted
from c2c_hf.app.markup import Call
from c2c_hf.core.messages import C2CError
from c2c_hf.core.pictures import picture_files
from c2c_hf.project import Project
from c2c_hf.report.confusion import Cell, most_confused

_MOST_IN_MATRIX = 24
_MOST_STEPS = 24
_MOST_LISTED = 60
_A_PAGE = 24
_USUAL_SET = "my photos"


def matrix(cells: Sequence[Cell]) -> dict[str, Any]:
    """Of many classes, those of the largest mistakes. Each row's size still counts all of its pictures."""
    sizes: Counter[str] = Counter()
    for true, _, count in cells:
        sizes[true] += count
    worst_first = sorted(cells, key=lambda cell: (cell[0] == cell[1], -cell[2]))
    names = list(dict.fromkeys(name for true, said, _ in worst_first for name in (true, said)))
    return {
        "names": sorted(names[:_MOST_IN_MATRIX], key=str.casefold),
        "classes": len(names),
        "sizes": sizes,
        "counts": {(true, said): count for true, said, count in cells},
        "confused": most_confused(cells),
    }


def show(call: Call) -> str:
    """The matrix is the last test's, or with `on=held-out` or no test the estimate's.

    Below it are the pictures of the chosen cell, or else all of the test's mistakes.
    """
    record, sets = call.project.record(), call.project.test_sets
    evaluation, answers = sets.last()
    tested = evaluation if call.text("on") != "held-out" else None
    estimate, cell = record["estimate"], (call.text("class"), call.text("answer"))
    if tested and not all(cell):
        in_cell = sorted(
            (each for each in answers if each.label != each.predicted), key=lambda each: -(each.score or 0)
        )
    elif tested:
        in_cell = [each for each in answers if (each.label, each.predicted) == cell]
    else:
        in_cell = sets.held_out(*cell) if cell[0] in record["classes"] else []
    estimated = {name: each["accuracy"] or 0 for name, each in estimate["per_class"].items()} if estimate else {}
    accuracies = tested["per_class"] if tested else estimated
    return call.render(
        "results",
        record=record,
        evaluation=evaluation,
        test_name=evaluation and sets.name_of(evaluation["test"]),
        tested=tested,
        suspect={each["image"] for each in tested.get("suspect_labels", [])} if tested else set(),
        openable=bool(answers) or not tested,
        matrix=matrix((tested or record)["confusion"]),
        cell=cell if all(cell) else None,
        page=call.page_of(in_cell, _A_PAGE),
        weakest=sorted(accuracies, key=accuracies.__getitem__)[:_MOST_LISTED],
        more_classes=max(len(accuracies) - _MOST_LISTED, 0),
        steps=record["steps"][-_MOST_STEPS:] if call.session.has_model else [],
        sets=sets.counts(),
        usual_set=_USUAL_SET,
    )


def evaluate(call: Call) -> None:
    """On a set that the project keeps, or on whatever `evaluate` reads."""
    if call.text("set"):
        test = str(call.project.test_sets.path(call.text("set")))
    elif call.host.hosted or not (test := unquoted(call.text("test"))):
        raise C2CError("Upload some test photos." if call.host.hosted else "Type where the test pictures are.")
    call.session.start(jobs.EVALUATE, lambda project: project.test_sets.run(test))


def add_photos(call: Call) -> None:
    folder, name = call.uploaded(), call.text("set") or _USUAL_SET

    def work(project: Project) -> None:
        call.session.check_photos(picture_files(folder))
        warnings = project.test_sets.add(name, folder, call.text("class"))
        project.test_sets.run(project.test_sets.path(name), warnings)

    call.project.require_learned()
    call.session.start(jobs.EVALUATE, work)


def remove_photos(call: Call) -> None:
    with call.session.idle():
        call.project.test_sets.remove(call.text("set"))


def preview(call: Call) -> Response:
    sets = call.project.test_sets
    answer = next((each for each in sets.last()[1] if each.hash == call.text("hash")), None)
    return call.jpeg(sets.preview(answer)) if answer else Response(status_code=404)
