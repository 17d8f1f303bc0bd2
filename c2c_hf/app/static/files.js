// Pictures from a chooser, a drop, a paste or the webcam. They wait in their form, and go ahead of it when it is posted.
"use strict";

const waiting = new WeakMap(); // For each form: a list of [path, file].

// A form marked `data-at-once` is posted as soon as it has files.
function hold(form, files) {
  files = files.filter(([path]) => !path.split("/").some((part) => part.startsWith(".")));
  if (!files.length) return;
  waiting.set(form, [...(waiting.get(form) ?? []), ...files]);
  if ("atOnce" in form.dataset) return form.requestSubmit();
  const count = waiting.get(form).length;
  $(".held", form).textContent = `${count} file${count > 1 ? "s" : ""} chosen`;
  // One folder lends its name. It is a class's name only if it is flat: otherwise it holds the classes' folders.
  const name = $("[data-from-folder]", form);
  const paths = files.map(([path]) => path.split("/"));
  const fits = (path) => path[0] === paths[0][0] && (name.dataset.fromFolder ? path.length === 2 : path.length > 1);
  if (name && !name.value && paths.every(fits)) name.value = paths[0][0];
}

function release(form) {
  waiting.delete(form);
  for (const label of $$(".held", form)) label.textContent = "";
}

function withFiles(form, values) {
  const files = waiting.get(form);
  if (!files) return values;
  release(form);
  return async () => {
    const batch = Math.random().toString(36).slice(2);
    const names = new Set();
    for (let [name, file] of files) {
      while (names.has(name.toLowerCase())) name = name.replace(/(\.[^./]*)?$/, ` (${names.size})$1`);
      names.add(name.toLowerCase());
      if (files.length > 1) tell(`Sending ${names.size} of ${files.length}…`);
      try {
        await file.slice(0, 1).arrayBuffer(); // A file that has gone would look like a broken connection.
        if (file.size > Number(document.body.dataset.mostBytes)) {
          throw new Refusal(`It is over the limit of ${document.body.dataset.mostBytes / 1e6} MB.`);
        }
        await insist(`upload?${new URLSearchParams({ batch, name })}`, { method: "PUT", body: file });
      } catch (error) {
        throw new Refusal(`${name} could not be sent. ${error.message}`);
      }
    }
    tell("");
    return [...values, ["batch", batch], ["count", files.length]];
  };
}

async function filesIn(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((got, failed) => entry.file(got, failed))]];
  const [reader, files] = [entry.createReader(), []];
  // A folder is read in parts, until one is empty.
  for (let part; (part = await new Promise((got, failed) => reader.readEntries(got, failed))).length; ) {
    for (const each of part) files.push(...(await filesIn(each)));
  }
  return files;
}

// Dropped or pasted files go to the open dialog, else to the dialog that the place names, else to the page's own form.
function formFor(target) {
  const place = target.closest?.("[data-drop]");
  if ($("dialog[open]")) return $("dialog[open] form:has(.dropzone)");
  return place ? $("form", openDialog(place.dataset.drop, place.dataset)) : $("form[data-at-once]");
}

async function take(transfer, event) {
  if (!transfer.files.length) return;
  event.preventDefault();
  // The browser empties the transfer at the first `await`.
  const items = [...transfer.items].filter((item) => item.kind === "file");
  const found = items.map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  const form = formFor(event.target);
  if (!form) return;
  const read = ([entry, file]) => (entry?.isDirectory ? filesIn(entry) : [[file.name, file]]);
  try {
    hold(form, (await Promise.all(found.map(read))).flat());
  } catch (error) {
    tell(`That folder could not be read. ${error.message}`);
  }
}

document.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
document.addEventListener("drop", (event) => take(event.dataTransfer, event));
document.addEventListener("paste", (event) => take(event.clipboardData, event));
// A form that lacks its photos, or their class, stays open. This comes before the listener that posts it.
document.addEventListener(
  "submit",
  (event) => {
    const form = event.target;
    if (!$(".dropzone", form) || "atOnce" in form.dataset) return;
    const loose = waiting.get(form)?.every(([path]) => !path.includes("/"));
    const lack = !waiting.has(form) ? "Choose some photos first." : loose && !form.elements.class.value.trim() ? "Say which class they are." : "";
    if (!lack) return;
    event.preventDefault();
    event.stopPropagation();
    $(".held", form).textContent = lack;
  },
  true,
);
on("opened", "dialog", (dialog) => $$("form", dialog).forEach(release));
on("change", ".dropzone input[type=file]", (input) => {
  hold(input.form, [...input.files].map((file) => [file.webkitRelativePath || file.name, file]));
  input.value = "";
});

on("click", "[data-camera]", async (button) => {
  const video = $("video", button.form);
  if (video.srcObject) return stopCamera(video);
  try {
    video.srcObject = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } });
    video.onloadeddata = () => (video.parentElement.hidden = false);
    if (video.closest("dialog:not([open])")) stopCamera(video);
  } catch (error) {
    button.closest("dialog")?.close();
    tell(`The webcam could not be opened: ${error.message}.`);
  }
});

on("click", "[data-snap]", (button) => {
  const video = $("video", button.form);
  const canvas = Object.assign(document.createElement("canvas"), { width: video.videoWidth, height: video.videoHeight });
  canvas.getContext("2d").drawImage(video, 0, 0);
  // Not `toBlob`, which answers later: the form may be posted by then.
  const bytes = Uint8Array.from(atob(canvas.toDataURL("image/jpeg", 0.92).split(",")[1]), (each) => each.charCodeAt());
  hold(button.form, [["webcam.jpg", new Blob([bytes])]]);
});

function stopCamera(video) {
  video.srcObject?.getTracks().forEach((track) => track.stop());
  video.srcObject = null;
  video.parentElement.hidden = true;
}

document.addEventListener("close", (event) => $$("video", event.target).forEach(stopCamera), true);
