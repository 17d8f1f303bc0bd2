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
