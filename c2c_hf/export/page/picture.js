// Reads a picture as `c2c predict` does: upright, in sRGB and over white. The browser does most of that.
"use strict";

// A larger picture is scaled down first. Phones refuse large canvases, and the model looks at far fewer pixels.
const MOST_PIXELS = 2_000_000;
// For each EXIF orientation, the [a, b, c, d] of a canvas transform that makes the picture upright.
const TURNS = {
  1: [1, 0, 0, 1], 2: [-1, 0, 0, 1], 3: [-1, 0, 0, -1], 4: [1, 0, 0, -1],
  5: [0, 1, 1, 0], 6: [0, 1, -1, 0], 7: [0, -1, -1, 0], 8: [0, -1, 1, 0],
};
const ORIENTATION_TAG = 0x0112;

// Returns {bitmap, orientation, deepGrey}, and throws if the browser cannot decode the file.
async function decode(file) {
  const view = new DataView(await file.arrayBuffer());
  const tag = (at) => String.fromCharCode(...new Uint8Array(view.buffer, at, 4));
  const parts = []; // The file, less the chunks that the browser is not to see.
  let from = 0, orientation = 1, deepGrey = false;
  if (tag(0) === "\x89PNG") {
    // Browsers apply these chunks and Pillow does not. A chunk is its length, tag, data and checksum.
    for (let at = 8; tag(at + 4) !== "IDAT"; at += 12 + view.getUint32(at)) {
      if (!["gAMA", "cHRM", "cICP"].includes(tag(at + 4))) continue;
      parts.push(file.slice(from, at));
      from = at + 12 + view.getUint32(at);
    }
    deepGrey = view.getUint8(24) === 16 && view.getUint8(25) === 0; // The header's bit depth and colour type.
  } else if (tag(8) === "WEBP") {
    // Chromium ignores a WebP's orientation, so it is hidden from every browser and applied by `draw`.
    // A chunk is its tag, length and data, padded to an even length.
    for (let at = 12; at + 8 < view.byteLength; at += 8 + 2 * Math.ceil(view.getUint32(at + 4, true) / 2)) {
      if (tag(at) !== "EXIF") continue;
      orientation = exifOrientation(view.buffer, at + (tag(at + 8) === "Exif" ? 14 : 8));
      parts.push(file.slice(from, at), "JUNK"); // RIFF's tag for a chunk to skip.
      from = at + 4;
    }
  }
  return { bitmap: await createImageBitmap(new Blob([...parts, file.slice(from)])), orientation, deepGrey };
}

// EXIF is a TIFF header, which points at a count of 12-byte entries. Damaged metadata leaves the picture as it is.
function exifOrientation(buffer, start) {
  try {
    const tiff = new DataView(buffer, start);
    const little = tiff.getUint8(0) === "I".charCodeAt(0);
    const directory = tiff.getUint32(4, little);
    for (let entry = 0; entry < tiff.getUint16(directory, little); entry++) {
      const at = directory + 2 + 12 * entry;
      if (tiff.getUint16(at, little) === ORIENTATION_TAG) return tiff.getUint16(at + 8, little);
    }
  } catch {}
  return 1;
}

// Puts a bitmap or a video's frame on the canvas, and returns its RGB bytes as {pixels, width, height}.
function draw(canvas, source, orientation = 1) {
  const full = [source.videoWidth ?? source.width, source.videoHeight ?? source.height];
  const scale = Math.min(1, Math.sqrt(MOST_PIXELS / (full[0] * full[1])));
  const [across, down] = full.map((side) => Math.max(1, Math.round(side * scale)));
  const turn = TURNS[orientation] ?? TURNS[1];
  const [width, height] = turn[0] ? [across, down] : [down, across];
  const context = Object.assign(canvas, { width, height }).getContext("2d", { willReadFrequently: true });
  Object.assign(context, { fillStyle: "white", imageSmoothingQuality: "high" });
  context.fillRect(0, 0, width, height);
  context.setTransform(...turn, width / 2, height / 2);
  context.drawImage(source, -across / 2, -down / 2, across, down);
  const rgba = context.getImageData(0, 0, width, height).data;
  const pixels = new Uint8Array(width * height * 3);
  for (let index = 0; index < pixels.length; index++) pixels[index] = rgba[index + Math.floor(index / 3)];
  return { pixels, width, height };
}
