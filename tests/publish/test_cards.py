from html.parser import HTMLParser

import pytest
from huggingface_hub import DatasetCard, ModelCard
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from c2c_hf.publish import count_links, model_card
from c2c_hf.publish.cards import dataset_card
from tests.publish.plain import record_of, row, rows_of


class Page(HTMLParser):
    """A card as the Hub would show it."""

    def __init__(self, card):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(card.split("---\n", 2)[2]))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


def both_cards(name):
    rows = [row("plain", 0), row("other", 1, licence=name, query=name) | {"label": name}]
    record = record_of(rows, evaluation={"accuracy": 0.5, "test": "/own", "per_class": {name: 0.25}})
    counts = count_links(rows, pushed=True)
    return model_card(record, counts, "ann/cats"), dataset_card(record, counts, "links/train-0.parquet", "ann/cats")


@given(st.text("ab <>&;|*_`[]()!\\#~=:/\n-{}%", min_size=1, max_size=20).filter(str.split))
@example("<img src=x>")
@example("=1+1")
@example("![x](https://tracker.example/x.png)")
@example("a\n---\nlicense: mit")
def test_names_queries_and_licences_stay_text(name):
    for card, ordinary in zip(both_cards(name), both_cards("ordinary"), strict=True):
        assert Page(card).tags == Page(ordinary).tags
        assert Page(card).texts.count(" ".join(name.split())) == 3


def test_metadata_is_valid_and_links_the_repositories():
    model, dataset = both_cards("bengal")
    data = ModelCard(model).data
    assert (data.pipeline_tag, data.library_name) == ("image-classification", "transformers")
    assert (data.base_model, data.datasets) == (["facebook/dinov2-small"], ["ann/cats"])
    assert [(result.metric_type, result.metric_value) for result in data.eval_results] == [("accuracy", 0.5)]
    assert DatasetCard(dataset).data.task_categories == ["image-classification"]
    for card in (model, dataset):
        assert "https://huggingface.co/spaces/ann/cats" in card
        assert "https://huggingface.co/datasets/ann/cats/discussions" in card
        assert "medicine" in card


def test_no_figure_without_a_test_set():
    rows = rows_of("a", "b")
    card = model_card(record_of(rows), count_links(rows))
    assert ModelCard(card).data.eval_results is None
    assert "not been evaluated" in card
    assert "%" not in card


def test_counts_come_from_the_run():
    rows = [*rows_of("a", each=3), row("a", 9, status="dropped", reason="off topic"), row("b", 0, licence=None)]
    card = model_card(record_of(rows), count_links(rows))
    for line in (
        "| a | search | a cat | 4 | 4 | 3 |",
        "| off topic | 1 |",
        "| CC BY 4.0 | 3 |",
        "| not stated | 1 |",
    ):
        assert line in card


@pytest.mark.parametrize(("engine", "warned"), [("commons", True), ("inaturalist", True), ("bing", False)])
def test_engines_with_no_safe_search_are_named(engine, warned):
    rows = [row("a", 0, engine=engine), row("b", 0)]
    assert (f"{engine} has no safe search" in model_card(record_of(rows), count_links(rows))) == warned


def test_a_card_stays_small_with_ten_thousand_classes():
    rows = rows_of(*map(str, range(10_000)), each=1)
    card = model_card(record_of(rows), count_links(rows))
    assert "9,800 more classes" in card
    assert len(card) < 20_000
