// Review: the selection, the keys and the large view. One card at a time is in the order of the Tab key.
"use strict";

const cards = () => $$("#gallery .card");
const box = (card) => $("input", card);
const selected = () => cards().filter((card) => box(card).checked);
const batches = []; // The ids of the cards of each action, for Undo.
let anchor; // The card that was last clicked, from which a shift-click selects.
let large; // The card in the large view.
let moving = [];

function decide(action, chosen, to = "") {
  if (!chosen.length) return tell(action === "undo" ? "There is nothing to undo." : "Select some pictures first.");
  if (action !== "undo") batches.push(chosen.map((card) => card.id));
  chosen.forEach((card) => (box(card).checked = false));
  showSelection();
  const values = () => [
    ...Object.entries({ action, to, ...$("#gallery").dataset }),
    ...chosen.map((card) => ["picture", `${card.id} ${card.dataset.label}`]),
    ...cards().map((card) => ["shown", card.id]),
  ];
  post("decide", values, { refreshing: false });
}

function act(action, chosen) {
  if (action === "undo" && !chosen.length) chosen = (batches.pop() ?? []).map((id) => document.getElementById(id));
  // The user's own photos take no decisions, so a selection's are passed over. Those that were uploaded can be deleted.
  chosen = chosen.filter(Boolean);
  if (chosen.some((card) => !card.dataset.own)) chosen = chosen.filter((card) => !card.dataset.own);
  const count = chosen.length > 1 ? `${chosen.length} pictures` : "this picture";
  if (action === "drop" && chosen.length && chosen.every((card) => card.dataset.own === "label")) {
    $("#large").close();
    return openDialog("forget", { count, pictures: chosen.map((card) => card.id).join(" ") });
  }
  if (action !== "move" || !chosen.length) return decide(action, chosen);
  moving = chosen;
  openDialog("move", { count });
}

function showSelection() {
  const count = selected().length;
  $("#selected").textContent = count ? `${count} selected` : "Select all";
  $("#all").checked = count > 0 && count === cards().length;
  $("#all").indeterminate = count > 0 && count < cards().length;
}

function selectAll(checked) {
  cards().forEach((card) => (box(card).checked = checked));
  showSelection();
}

function enlarge(card) {
  large = card;
  $("#large img").src = $("img", card).src;
  $("#large p").replaceChildren(...$$(".badge, .source", card).map((part) => part.cloneNode(true)));
  if (!$("#large").open) $("#large").showModal();
}

function go(card, step) {
  const next = cards()[card ? cards().indexOf(card) + step : 0];
  if (next) $("#large").open ? enlarge(next) : next.focus();
}

on("click", "#gallery .pick", (pick, event) => {
  const card = pick.closest(".card");
  if (event.target !== box(card)) box(card).checked = !box(card).checked;
  if (event.shiftKey && anchor?.isConnected) {
    const [from, to] = [anchor, card].map((each) => cards().indexOf(each)).sort((a, b) => a - b);
    cards().slice(from, to + 1).forEach((each) => (box(each).checked = box(card).checked));
  }
  anchor = card;
  card.focus({ preventScroll: true });
  showSelection();
});
on("change", "#all", (all) => selectAll(all.checked));
on("click", "[data-enlarge]", (button) => enlarge(button.closest(".card")));
on("click", "[data-step]", (button) => go(large, Number(button.dataset.step)));
on("click", "[data-action]", (button) => {
  const card = button.closest("#large") ? large : button.closest(".card");
  act(button.dataset.action, card ? [card] : selected());
});
on("submit", "#move form", (form) => decide("move", moving, form.elements.to.value));
on("keydown", "#move select", (menu, event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  menu.form.requestSubmit();
});
on("focusin", "#gallery .card", (card) => cards().forEach((each) => (each.tabIndex = each === card ? 0 : -1)));
document.addEventListener("close", (event) => event.target.id === "large" && !$("dialog[open]") && large.focus(), true);
document.addEventListener("updated", () => {
  if (!$("#gallery")) return;
  if (cards().length && !$("#gallery .card[tabindex='0']")) cards()[0].tabIndex = 0;
  showSelection();
  if ($("#large").open) enlarge(large);
});

document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const chord = event.ctrlKey || event.metaKey;
  if (!$("#gallery") || $("dialog[open] form") || event.target.matches("select") || event.altKey) return;
  if ((chord && key !== "z") || (["enter", " "].includes(key) && !event.target.matches(".card"))) return;
  const viewing = $("#large").open;
  const card = viewing ? large : event.target.closest("#gallery .card");
  const chosen = !viewing && selected().length ? selected() : card ? [card] : [];
  const columns = viewing ? 1 : cards().filter((each) => each.offsetTop === cards()[0].offsetTop).length;
  const andNext = (action) => {
    act(action, chosen);
    if (chosen.length === 1 && chosen[0] === card) go(card, 1);
  };
  const keys = {
    arrowleft: () => go(card, -1),
    arrowright: () => go(card, 1),
    arrowup: () => go(card, -columns),
    arrowdown: () => go(card, columns),
    k: () => andNext("keep"),
    d: () => andNext("drop"),
    m: () => act("move", chosen),
    u: () => act("undo", chosen),
    z: () => act("undo", []),
    a: () => selectAll(selected().length < cards().length),
    " ": () => box(card).click(),
    enter: () => enlarge(card),
    l: () => card && $(".alike", card).click(),
    t: () => $("#shown a:not([aria-current])").click(),
    n: () => $(".pager [rel=next]")?.click(),
    p: () => $(".pager [rel=prev]")?.click(),
  };
  if (!Object.hasOwn(keys, key)) return;
  event.preventDefault();
  keys[key]();
});
