from c2c_hf.project import training
from c2c_hf.report.estimate import class_figure, figure

COLOURS = ["red", "green", "blue"]


def test_the_report_the_history_and_the_card_show_one_estimate(learn, monkeypatch):
    report, project = learn(COLOURS, per_class=12), learn.project
    assert report.estimate["pictures"] > 30 and report.estimate["accuracy"] > 0.9
    assert project.history[-1]["held_out_accuracy"] == report.estimate["accuracy"]
    assert project.record()["estimate"] == report.estimate
    card = (project.model_path / "README.md").read_text("utf-8")
    assert figure(report.estimate) in card and f"| {class_figure(report.estimate, 'red')} |" in card
    assert report.next_step == {"action": "evaluate", "classes": []}

    monkeypatch.setattr(training, "estimate", None)  # With nothing new, it is read and not made again.
    assert learn([]).estimate == report.estimate


def test_with_few_pictures_there_is_a_reason_and_no_figure(learn):
    report = learn(["red", "green"], per_class=5)
    assert report.estimate is None and "20 pictures" in report.why_no_estimate and not report.confused
    assert learn.project.history[-1]["held_out_accuracy"] is None
    assert report.next_step == {"action": "more pictures", "classes": ["red", "green"]}


def test_an_update_keeps_the_last_figures_until_a_full_fit(learn, monkeypatch):
    monkeypatch.setattr(training, "UPDATE_FROM", 1)
    before, project = learn(COLOURS, per_class=12).estimate, learn.project
    project.decide("red", [next(row["hash"] for row in project.rows("red") if row["status"] == "kept")], "drop")
    report = project.retrain()
    assert report.estimate == before | {"outdated": ["red"]} and report.next_step["action"] == "measure"
    assert "from before 'red' changed" in (project.model_path / "README.md").read_text("utf-8")
    after = project.retrain(full=True).estimate
    assert after["outdated"] == [] and after["pictures"] == before["pictures"] - 1
