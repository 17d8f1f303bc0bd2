// Takes a picture from a file, the clipboard or the camera, and shows the model's answer. Labels are set as text only.
// This is a classic script, since a module would not even start from file:// to say what is wrong.
"use strict";

const SHOWN_SCORES = 5;

const $ = (id) => document.getElementById(id);

let worker, labels, modelError;
let newest = 0; // Numbers the pictures, so that a late answer for an earlier one is never shown.
let waiting = null; // The newest picture, until the worker is free for it.
let running = null; // The number of the picture that the worker has.
let camera = null;

function startModel() {
  if (location.protocol === "file:") {
    return modelFailed("browsers load it only over HTTP. Run “python -m http.server --bind 127.0.0.1” in this " +
      "folder, and open the address that it prints");
  }
  worker = new Worker("worker.js", { type: "module" });
  worker.onerror = () => modelFailed("a file is missing from the page's folder, or this browser is too old");
  worker.onmessage = ({ data }) => {
    if ("loaded" in data) return showProgress(data);
    if (data.labels) showLabels(data.labels);
    else if (!labels) return modelFailed(data.error);
    else if (running === newest) data.error ? showError(`The model failed: ${data.error}.`) : showAnswer(data);
    running = null;
    $("working").hidden = true;
    sendNext();
  };
}

function modelFailed(cause) {
  modelError = `The model cannot be loaded: ${cause}.`;
  $("loading").hidden = true;
  showError(modelError);
}

function sendNext() {
  if (!labels || running !== null) return;
  const picture = camera ? draw($("picture"), $("video")) : waiting;
  if (!picture) return;
  running = newest;
  $("working").hidden = !$("answer").hidden;
  waiting = null;
  worker.postMessage(picture, [picture.pixels.buffer]);
}

// Clears the last picture and its answer, and returns the next picture's number.
function begin() {
  closeCamera();
  waiting = null;
  $("answer").hidden = true;
  showError(modelError);
  showOnStage("hint");
  return ++newest;
}

async function useFile(file) {
  const number = begin();
  if (!file) return showError("That is not a picture file. Copy the picture itself, or save it first.");
  const decoded = await decode(file).catch(() => null);
  if (number !== newest) return;
  if (!decoded) {
    return showError(`This browser cannot read “${file.name}”. It is damaged, or in a format such as HEIC or TIFF. ` +
      "Save it as JPEG or PNG.");
  }
  const picture = draw($("picture"), decoded.bitmap, decoded.orientation);
  decoded.bitmap.close();
  // `c2c predict` stretches such values to the full range. A browser keeps only their top 8 bits.
  if (decoded.deepGrey && picture.pixels.every((value) => value <= 16)) {
    return showError(`“${file.name}” uses at most 12 of its 16 bits, so a browser sees it as black. Save it in 8 bits.`);
  }
  waiting = picture;
  showOnStage("picture");
  sendNext();
}

async function openCamera() {
  const number = begin();
  if (!navigator.mediaDevices) return showError("Browsers offer the camera only to pages on HTTPS or localhost.");
  let stream;
  try {
    stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } });
    if (number === newest) await Object.assign($("video"), { srcObject: stream }).play();
  } catch (error) {
    if (number === newest) showError(`The camera cannot be used: ${error.message}.`);
    return switchOff(stream);
  }
  if (number !== newest) return switchOff(stream);
  camera = stream;
  camera.getVideoTracks()[0].onended = freezeCamera; // It was unplugged, or its permission was withdrawn.
  $("camera").textContent = "Stop the camera";
  showOnStage("video");
  sendNext();
}

// The canvas holds the last frame that went to the model, so the picture that stays is the one that is answered.
function freezeCamera() {
  closeCamera();
  showOnStage(labels ? "picture" : "hint");
}

function closeCamera() {
  switchOff(camera);
  camera = $("video").srcObject = null;
  $("camera").textContent = "Use the camera";
}

function switchOff(stream) {
  stream?.getTracks().forEach((track) => track.stop());
}

function showOnStage(shown) {
  for (const id of ["hint", "picture", "video"]) $(id).hidden = id !== shown;
}

function showError(message) {
  Object.assign($("error"), { textContent: message ?? "", hidden: !message });
}

function showProgress({ loaded, total }) {
  $("status").textContent = `Loading the model… ${Math.round(loaded / 1e6)} MB`;
  // If the server compresses the file, `total` is too small.
  if (loaded < total) $("progress").value = loaded / total;
  else $("progress").removeAttribute("value");
}

function showLabels(names) {
  labels = names;
  $("count").textContent = `It knows ${labels.length.toLocaleString("en")} labels`;
  for (const textContent of labels) {
    $("labels").append(Object.assign(document.createElement("li"), { textContent, dir: "auto" }));
  }
  $("loading").hidden = true;
  $("known").hidden = false;
}

function showAnswer({ scores, unknown }) {
  const best = [...scores.keys()].sort((a, b) => scores[b] - scores[a]).slice(0, SHOWN_SCORES);
  const rows = best.map((index) => {
    const row = $("score").content.cloneNode(true);
    row.querySelector(".name").textContent = labels[index];
    row.querySelector(".share").textContent = `${(100 * scores[index]).toFixed(1)}%`;
    row.querySelector(".bar span").style.width = `${100 * scores[index]}%`;
    return row;
  });
  const label = unknown ? "none of these" : labels[best[0]];
  if ($("label").textContent !== label) $("label").textContent = label; // A screen reader speaks at each change.
  $("note").textContent = unknown ? "The picture is unlike every class. These come closest:" : "";
  $("scores").replaceChildren(...rows);
  $("answer").classList.toggle("unknown", unknown);
  $("answer").hidden = false;
}

$("choose").onclick = () => $("file").click();
$("stage").onclick = () => $("hint").hidden || $("file").click();
$("camera").onclick = () => (camera ? freezeCamera() : openCamera());
$("file").onchange = ({ target }) => {
  if (target.files.length) useFile(target.files[0]);
  target.value = ""; // Else choosing the same file again would be no change.
};
document.onpaste = (event) => useFile(event.clipboardData.files[0]);
document.ondragover = (event) => {
  event.preventDefault();
  $("stage").classList.add("dropping");
};
document.ondragleave = () => $("stage").classList.remove("dropping");
document.ondrop = (event) => {
  event.preventDefault();
  $("stage").classList.remove("dropping");
  useFile(event.dataTransfer.files[0]);
};

startModel();
