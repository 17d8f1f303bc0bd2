// Runs once for each panel. Gradio provides `element` and `trigger`.
element.addEventListener("click", (event) => {
  const button = event.target.closest("button[data-action]");
  if (!button) return;
  trigger("act", { ...button.dataset });
  if (button.dataset.page) element.scrollIntoView();
});

// The classes are sent once, not once for every picture, and copied into a menu as it opens.
for (const name of ["pointerdown", "focusin"]) {
  element.addEventListener(name, (event) => {
    const menu = event.target.closest("select[data-action]");
    if (menu?.options.length === 1) {
      menu.append(...element.querySelector("#c2c-classes").cloneNode(true).children);
    }
  });
}

element.addEventListener("change", (event) => {
  const menu = event.target;
  if (menu.selectedIndex > 0) trigger("act", { ...menu.dataset, to: menu.value });
  menu.selectedIndex = 0;
});
