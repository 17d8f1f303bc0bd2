// The server renders every page. This posts forms without leaving the page, and keeps the page true to the project.
//
// Only elements marked `data-live` are ever rewritten, and nothing is typed into those. Listeners are on the document,
// and are there before any control is, so no click or key can come too early.
"use strict";

const POLL_MS = 250;
const RETRY_MS = 1000;
const $ = (selector, within = document) => within.querySelector(selector);
const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];
const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));

function on(type, selector, listener) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) listener(element, event);
  });
}

function tell(text) {
  $("#notice span").textContent = text;
}

// Requests go one at a time, so that clicks count in their order and an old answer never follows a newer one.
let last = Promise.resolve();
function inTurn(task) {
  const result = last.then(task);
  last = result.catch(() => {});
  return result;
}

class Refusal extends Error {}

// The reply's text. It throws a Refusal with the app's words, or another error if the app was not reached.
async function ask(address, options) {
  const reply = await fetch(address, options);
  const text = await reply.text();
  if (reply.ok || (reply.status === 400 && reply.headers.get("Content-Type")?.startsWith("text/html"))) return text;
  if (reply.status > 500) throw new Error("A proxy did not reach the app.");
  throw new Refusal(reply.status === 500 ? "Something went wrong; the app's log has the details." : text);
}

// For requests that may be repeated.
async function insist(address, options) {
  for (; ; await pause(RETRY_MS)) {
    try {
      const text = await ask(address, options);
      $("#offline").hidden = true;
      return text;
    } catch (error) {
      $("#offline").hidden = error instanceof Refusal;
      if (error instanceof Refusal) throw error;
    }
  }
}

// Makes `old` like `fresh` with the least change, so that the focus, the selection and a half-made click survive.
function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  if (!old.attributes) return void (old.nodeValue !== fresh.nodeValue && (old.nodeValue = fresh.nodeValue));
  if (old.dataset.load && old.dataset.load === fresh.dataset.load) return;
  if (old.dataset.load || (old.options && !old.isEqualNode(fresh))) return old.replaceWith(fresh);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || name === "tabindex" || old.getAttribute(name) === fresh.getAttribute(name)) continue;
    fresh.hasAttribute(name) ? old.setAttribute(name, fresh.getAttribute(name)) : old.removeAttribute(name);
  }
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  freshes.forEach((node, index) => (olds[index] ? morph(olds[index], node) : old.append(node)));
  olds.slice(freshes.length).forEach((node) => node.remove());
}

function update(html, which = "[data-live]") {
  const fresh = new DOMParser().parseFromString(html, "text/html");
  if ($("main", fresh) && $("main", fresh).id !== $("main").id) return location.reload(); // Another kind of page.
  for (const field of $$("[data-shown]", fresh)) follow(document.getElementById(field.id), field);
  for (const element of $$(which, fresh)) {
    const old = document.getElementById(element.id);
    if (old) morph(old, element);
  }
  arrived();
}

// A field of the settings follows the project, unless the user has changed it from what the server last showed.
function follow(field, fresh) {
  if (field.value === field.dataset.shown && field.value !== fresh.dataset.shown) field.value = fresh.dataset.shown;
  field.dataset.shown = fresh.dataset.shown;
  field.toggleAttribute("data-unsaved", fresh.hasAttribute("data-unsaved"));
}

async function refresh(which) {
  update(await insist(location.href), which);
}

let watching = false;
async function watchJob() {
  if (watching) return;
  watching = true;
  while ($("#job .running")) {
    await pause(POLL_MS);
    await inTurn(async () => {
      const html = await insist("job");
      html.includes('class="job running"') ? update(html) : await refresh();
    });
  }
  watching = false;
}

function arrived() {
  watchJob().catch((error) => tell(error.message));
  for (const place of $$("[data-load]:empty")) {
    insist(place.dataset.load).then((html) => (place.innerHTML = html), () => {});
  }
  document.dispatchEvent(new Event("updated"));
}

// `values` may be a function, for what is known only when the request's turn comes.
function post(address, values, { accepted = () => {}, refreshing = true } = {}) {
  return inTurn(async () => {
    tell("");
    try {
      const body = new URLSearchParams(typeof values === "function" ? await values() : values);
      const html = await ask(address, { method: "POST", body });
      accepted();
      refreshing ? await refresh() : update(html);
    } catch (error) {
      tell(error instanceof Refusal ? error.message : "The connection broke. If the page does not show it done, do it again.");
      if (!(error instanceof Refusal)) await refresh();
    }
  });
}

on("submit", "form[method=post]", (form, event) => {
  event.preventDefault();
  const values = new FormData(form, event.submitter);
  const sent = $$("[data-shown]", form).map((field) => [field, field.value]);
  // What the user has left alone is not sent, so an old page cannot overwrite the project's settings.
  for (const [field, value] of sent) {
    if (value === field.dataset.shown && !("unsaved" in field.dataset)) values.delete(field.name);
  }
  form.closest("dialog")?.close();
  const accepted = () => {
    for (const [field, value] of sent) field.dataset.shown = value;
    if (!form.closest("#job")) $("header").scrollIntoView(); // A job's progress is at the top.
  };
  post(form.getAttribute("action"), withFiles(form, values), { accepted });
});

// A button with `data-dialog` opens that dialog. Its other data attributes fill the fields and outputs of those names.
function openDialog(id, values) {
  const dialog = document.getElementById(id);
  $("form", dialog)?.reset();
  for (const [name, value] of Object.entries(values)) {
    for (const field of $$(`[name="${name}"]`, dialog)) field.value = value;
  }
  for (const option of $$("select[data-not] option", dialog)) option.disabled = option.value === values[option.parentElement.dataset.not];
  dialog.showModal();
  dialog.dispatchEvent(new Event("opened", { bubbles: true }));
  return dialog;
}

on("click", "[data-dialog]", (button) => openDialog(button.dataset.dialog, button.dataset));
on("click", "[data-close]", (button) => button.closest("dialog").close());
on("click", "#notice button", () => tell(""));
document.addEventListener("DOMContentLoaded", arrived);

// Another tab, or `c2c`, may have changed the project meanwhile. A gallery that is being worked through holds still.
document.addEventListener("visibilitychange", () => {
  if (!document.hidden) inTurn(() => refresh("[data-live]:not([data-still])")).catch((error) => tell(error.message));
});
