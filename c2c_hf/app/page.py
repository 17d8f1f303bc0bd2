"""The page: four tabs, and above them the running job, which is followed from whichever is open."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import gradio as gr

from c2c_hf.app.learn_tab import LearnTab
from c2c_hf.app.markup import panel, render, told
from c2c_hf.app.results_tab import ResultsTab
from c2c_hf.app.review_tab import ReviewTab
from c2c_hf.app.session import Sessions
from c2c_hf.app.try_tab import TryTab

_POLL_SECONDS = 0.15
_UPLOADS_KEPT_SECONDS = 3600


def build_page(sessions: Sessions) -> gr.Blocks:
    def heading(request: gr.Request) -> str:
        with told():
            model = sessions.of(request.session_hash).model
        return render("heading", title=sessions.title, model=model)

    async def follow(request: gr.Request) -> AsyncIterator[str]:
        job = sessions.of(request.session_hash).job
        while job and job.running:
            yield render("job", job=job, bars=job.bars)
            await asyncio.sleep(_POLL_SECONDS)
        yield render("job", job=job, bars=None) if job else ""

    def on_job(event: gr.EventData, request: gr.Request) -> Any:
        session = sessions.of(request.session_hash)
        if session.job and not session.job.running:
            session.job = None  # Its message was dismissed.
        session.cancel()
        return gr.skip() if session.job else ""

    def leave(request: gr.Request) -> None:
        sessions.leave(request.session_hash)

    with gr.Blocks(
        title="c2c", analytics_enabled=False, fill_width=True, delete_cache=(60, _UPLOADS_KEPT_SECONDS)
    ) as page:
        header, job = panel("heading"), panel("job")
        with gr.Tabs(selected="try" if sessions.hosted else "learn") as tabs:
            with gr.Tab("Learn", id="learn", render_children=True) as learn_tab:
                learn = LearnTab(sessions)
            with gr.Tab("Review", id="review", render_children=True) as review_tab:
                review = ReviewTab(sessions)
            with gr.Tab("Try", id="try", render_children=True):
                trying = TryTab(sessions)
            with gr.Tab("Results", id="results", render_children=True) as results_tab:
                results = ResultsTab(sessions)

        def refresh(after: Any) -> None:
            after(heading, None, header)
            for tab in (learn, review, trying, results):
                tab.refresh(after)

        refresh(page.load)
        learn.fill_form(page.load)
        learned = learn.started.success(follow, None, job)
        learn.reset_form(learned.then)
        # A job goes on while the page is reloaded, so loading follows it too.
        for followed in (learned, review.retraining.success(follow, None, job), page.load(follow, None, job)):
            refresh(followed.then)
        # `c2c` may have changed the project meanwhile, and a decision shows on other tabs.
        for tab, shown in ((learn, learn_tab), (review, review_tab), (results, results_tab)):
            tab.refresh(shown.select)
        learn.classes.act(lambda: gr.Tabs(selected="review"), None, tabs)
        review.open_on(learn.classes.act)
        job.act(on_job, None, job)
        page.unload(leave)

    for listener in page.fns.values():
        listener.show_progress, listener.api_visibility = "hidden", "undocumented"
    return page.queue(default_concurrency_limit=None)
