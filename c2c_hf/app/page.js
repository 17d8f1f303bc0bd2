// Gradio's picture field has a paste button, but does not take Ctrl-V.
document.addEventListener("paste", (event) => {
  const field = document.querySelector("#picture input[type=file]");
  if (event.clipboardData.files.length && field?.closest("#picture").offsetParent) {
    field.files = event.clipboardData.files;
    field.dispatchEvent(new Event("change", { bubbles: true }));
  }
});

// A job's progress is at the top of the page.
document.addEventListener("click", (event) => {
  if (event.target.closest("#learn, #retrain")) window.scrollTo(0, 0);
});

// Gradio sends all of a page's answers down one stream, which its server closes whenever no event is waiting. An event
// that is queued while that notice is on its way finds the stream still open in the page, so no new one is opened and
// its answer never comes. Here the notice is passed on only if every queued event has been answered. Otherwise the
// stream carries on over a new connection.
(() => {
  const plainFetch = window.fetch.bind(window);
  const queued = new Set();
  const answered = new Set(); // An answer can overtake the reply that says its event was queued.

  async function relay(reply, reconnect, output) {
    for (;;) {
      const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
      let unfinished = "";
      let carryOn = false;
      while (!carryOn) {
        const { done, value } = await reader.read();
        if (done) return output.close();
        const messages = (unfinished + value).split("\n\n");
        unfinished = messages.pop();
        for (const message of messages) {
          const { msg, event_id } = message.startsWith("data:") ? JSON.parse(message.slice("data:".length)) : {};
          if (msg === "process_completed" && !queued.delete(event_id)) answered.add(event_id);
          carryOn = msg === "close_stream" && queued.size > 0;
          if (!carryOn) output.enqueue(new TextEncoder().encode(`${message}\n\n`));
        }
      }
      reply = await reconnect();
    }
  }

  window.fetch = async (...request) => {
    const address = String(request[0].url ?? request[0]);
    const reply = await plainFetch(...request);
    if (reply.ok && address.includes("/queue/join")) {
      const { event_id } = await reply.clone().json();
      if (!answered.delete(event_id)) queued.add(event_id);
    } else if (reply.ok && address.includes("/queue/data")) {
      const start = (output) => relay(reply, () => plainFetch(...request), output);
      return new Response(new ReadableStream({ start }), reply);
    }
    return reply;
  };
})();
