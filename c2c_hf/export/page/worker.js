// Runs the model off the page's thread. It posts {loaded, total} while downloading, then {labels}, then
// {scores, unknown} for each {pixels, width, height} that it is sent. Any failure is posted as {error}.
import * as ort from "./runtime/ort.js";

const beside = (name) => new URL(name, import.meta.url).href;
ort.env.wasm.wasmPaths = { mjs: beside("runtime/ort-wasm.js"), wasm: beside("runtime/ort-wasm.wasm") };

async function download(name, onProgress = () => {}) {
  // The cached copy is checked each time, so that a new model never meets the labels of an old one.
  const reply = await fetch(beside(name), { cache: "no-cache" });
  if (!reply.ok) throw new Error(`${name} is missing (HTTP ${reply.status})`);
  const total = Number(reply.headers.get("Content-Length"));
  let loaded = 0;
  const counter = new TransformStream({
    transform(chunk, next) {
      onProgress({ loaded: (loaded += chunk.length), total });
      next.enqueue(chunk);
    },
  });
  return new Response(reply.body.pipeThrough(counter));
}

async function start() {
  const { id2label } = await (await download("config.json")).json();
  const model = await (await download("model.onnx", (progress) => postMessage(progress))).arrayBuffer();
  const session = await ort.InferenceSession.create(model);
  const labels = Object.values(id2label); // Keys that are integers come in their order.

  async function classify({ pixels, width, height }) {
    const { scores, unknown } = await session.run({ image: new ort.Tensor("uint8", pixels, [height, width, 3]) });
    if (scores.size !== labels.length) throw new Error("config.json and model.onnx are not from the same export");
    postMessage({ scores: Array.from(scores.data), unknown: Boolean(unknown.data[0]) });
  }

  onmessage = ({ data }) => classify(data).catch(fail);
  postMessage({ labels });
}

function fail(error) {
  postMessage({ error: String(error?.message ?? error) });
}

start().catch(fail);
