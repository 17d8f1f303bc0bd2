"""Pictures a second, from files to features, beside stock transformers and plain int8 exports of the same model.

    python benchmarks/embedding.py PICTURE_FOLDER [--backbone ID] [--pictures N] [--only NAME ...]

Each contender runs in a process of its own, on every core. Decoding is timed; loading and building are listed apart.
The exports need the `bench` extra, and get the stock processor, as their users would.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

BACKBONE = "google/siglip2-base-patch16-224"
PICTURES = 160
BATCH = 8
CALIBRATION = 32
STOCK = "stock transformers, fp32"
TRAINING = "ours, training"
SILENT = {"ORT_DISABLE_TELEMETRY": "1", "NNCF_CI": "1", "TRANSFORMERS_VERBOSITY": "error"}


def ours(exact, merge=True):
    def load(name, files, scratch):
        from c2c_hf.core.pictures import Picture
        from c2c_hf.embed import Backbone

        backbone = replace(Backbone.open(name), merge=merge)
        print(f"  route: {backbone.route(exact=exact)}", file=sys.stderr)
        return lambda files: backbone.features([Picture.of(file) for file in files], exact=exact).vectors

    return load


def stock_parts(name):
    """The published model, pooled as our features are, and its processor."""
    import torch
    from transformers import AutoImageProcessor, AutoModel

    class Pooled(torch.nn.Module):
        def __init__(self):
            super().__init__()
            model = AutoModel.from_pretrained(name, dtype=torch.float32)
            self.family, self.tower = model.config.model_type, getattr(model, "vision_model", model)

        def forward(self, pixels):
            output = self.tower(pixel_values=pixels)
            if self.family == "dinov2":
                return torch.cat([output.pooler_output, output.last_hidden_state[:, 1:].mean(1)], 1)
            if self.family == "siglip":
                return torch.layer_norm(output.pooler_output, [self.tower.config.hidden_size])
            return output.last_hidden_state[:, 1:].mean(1) if self.family == "clip" else output.pooler_output.flatten(1)

    processor = AutoImageProcessor.from_pretrained(name)

    def batches(files):
        for first in range(0, len(files), BATCH):
            images = [Image.open(file).convert("RGB") for file in files[first : first + BATCH]]
            yield processor(images, return_tensors="pt")["pixel_values"]

    return Pooled().eval().requires_grad_(False), batches


def stock(name, files, scratch):
    from accelerate import PartialState

    (model, batches), device = stock_parts(name), PartialState().device
    model.to(device)
    return lambda files: np.concatenate([model(pixels.to(device)).cpu().numpy() for pixels in batches(files)])


def export(name, files, scratch):
    import torch

    model, batches = stock_parts(name)
    path = str(scratch / "model.onnx")
    torch.onnx.export(model, (next(batches(files)),), path, dynamo=False)
    return path, lambda files: (pixels.numpy() for pixels in batches(files))


def onnx_runtime(name, files, scratch):
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    path, batches = export(name, files, scratch)
    quantize_dynamic(path, scratch / "int8.onnx", op_types_to_quantize=["MatMul"], per_channel=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", 0))
    session = onnxruntime.InferenceSession(scratch / "int8.onnx", options)
    key = session.get_inputs()[0].name
    return lambda files: np.concatenate([session.run(None, {key: pixels})[0] for pixels in batches(files)])


def openvino(name, files, scratch):
    from c2c_hf.embed.graph.runtimes import import_openvino

    ov = import_openvino()  # Before NNCF does, so that it comes without its telemetry.
    import nncf

    path, batches = export(name, files, scratch)
    samples, kind = nncf.Dataset(list(batches(files[:CALIBRATION]))), nncf.ModelType.TRANSFORMER
    model = nncf.quantize(ov.Core().read_model(path), samples, model_type=kind, subset_size=CALIBRATION // BATCH)
    compiled = ov.compile_model(model, "CPU", {"INFERENCE_NUM_THREADS": int(os.environ.get("OMP_NUM_THREADS", 0))})
    return lambda files: np.concatenate([compiled(pixels)[0] for pixels in batches(files)])


EXPORTS = {"ONNX Runtime, dynamic int8": onnx_runtime, "OpenVINO, NNCF int8": openvino}
CONTENDERS = {
    STOCK: stock,
    **EXPORTS,
    "ours, exact": ours(exact=True),
    "ours, int8 without merging": ours(exact=False, merge=False),
    TRAINING: ours(exact=False),
}


def contend(contender: str, backbone: str, scratch: Path) -> None:
    files = json.loads((scratch / "files.json").read_text())
    start = time.perf_counter()
    embed = CONTENDERS[contender](backbone, files, scratch)
    embed(files[:BATCH])
    ready, used = time.perf_counter(), time.process_time()
    vectors = embed(files)
    rate, cpu = len(files) / (time.perf_counter() - ready), (time.process_time() - used) / len(files)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    np.savez(scratch / "result.npz", vectors=vectors, ready=ready - start, rate=rate, cpu=cpu, peak=peak)


def measure(folder: Path, contenders: list[str], backbone: str = BACKBONE, pictures: int = PICTURES) -> dict[str, dict]:
    """For each contender: its `rate`, `cpu` seconds a picture, seconds until `ready`, `peak` bytes and `vectors`."""
    from c2c_hf.core.pictures import picture_files

    found = picture_files(folder)
    count = min(pictures, len(found)) // BATCH * BATCH  # The exports have a fixed batch.
    if not count:
        sys.exit(f"At least {BATCH} pictures are needed.")
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "files.json").write_text(json.dumps([str(found[i * len(found) // count]) for i in range(count)]))
        for name in contenders:
            print(name, file=sys.stderr)
            command = [sys.executable, __file__, scratch, "--backbone", backbone, "--child", name]
            subprocess.run(command, check=True, env=os.environ | SILENT, stdout=sys.stderr)
            with np.load(Path(scratch, "result.npz")) as result:
                results[name] = dict(result)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--backbone", default=BACKBONE)
    parser.add_argument("--pictures", type=int, default=PICTURES)
    parser.add_argument("--only", nargs="+", default=[""], help="parts of contenders' names; stock always runs")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        return contend(arguments.child, arguments.backbone, arguments.folder)

    from c2c_hf.core.vectors import unit

    chosen = [name for name in CONTENDERS if name == STOCK or any(part in name for part in arguments.only)]
    results = measure(arguments.folder, chosen, arguments.backbone, arguments.pictures)
    print(f"{arguments.backbone}, {len(results[STOCK]['vectors'])} pictures, {os.cpu_count()} cores\n")
    print("| Embedding | Pictures a second | Against stock | CPU, ms | Cosine to stock | Load, s | Peak, GB |")
    print("|---|---|---|---|---|---|---|")
    for name, result in results.items():
        cosine = (unit(result["vectors"]) * unit(results[STOCK]["vectors"])).sum(1).mean()
        speed = f"{result['rate']:.1f} | {result['rate'] / results[STOCK]['rate']:.1f}x | {1e3 * result['cpu']:.0f}"
        print(f"| {name} | {speed} | {cosine:.4f} | {result['ready']:.1f} | {result['peak'] / 1e9:.1f} |")


if __name__ == "__main__":
    main()
