"""The peer of `c2c learn`: img2dataset's `download()`, transformers in fp32, and the paper's linear probe.

python benchmarks/stock_learn.py SEARXNG_URL BACKBONE PER_CLASS NAME...
"""

import json
import os
import sys
import tempfile
from itertools import count
from pathlib import Path

import httpx
import pandas as pd
import torch
from img2dataset import download
from PIL import Image
from safetensors.torch import save_file
from transformers import AutoImageProcessor, AutoModel


def search(url: str, name: str, wanted: int) -> list[str]:
    links: list[str] = []
    for page in count(1):
        results = httpx.get(f"{url}/search", params={"q": name, "format": "json", "pageno": page}).json()["results"]
        links += [result["img_src"] for result in results]
        if not results or len(links) >= wanted:
            break
    return links[:wanted]


@torch.inference_mode()
def embed(backbone: str, files: list[Path]) -> torch.Tensor:
    processor, model = AutoImageProcessor.from_pretrained(backbone), AutoModel.from_pretrained(backbone).eval()
    vision = getattr(model, "vision_model", model)
    batches = ([Image.open(file).convert("RGB") for file in files[i : i + 32]] for i in range(0, len(files), 32))
    return torch.cat([vision(**processor(images=batch, return_tensors="pt")).pooler_output for batch in batches])


def probe(features: torch.Tensor, labels: torch.Tensor, classes: int) -> torch.nn.Linear:
    head = torch.nn.Linear(features.shape[1], classes)
    optimiser = torch.optim.Adam(head.parameters(), 1e-3)
    schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.1, patience=10)
    chances = 1 / labels.bincount()[labels]
    for _ in range(300):
        total = 0.0
        for batch in torch.multinomial(chances, len(labels), replacement=True).split(512):
            loss = torch.nn.functional.cross_entropy(head(features[batch]), labels[batch])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            total += loss.item()
        schedule.step(total)
    return head


if __name__ == "__main__":
    url, backbone, per_class, *names = sys.argv[1:]
    os.chdir(tempfile.mkdtemp(dir="."))  # img2dataset would resume from an earlier run's files.
    links = [(link, label) for label, name in enumerate(names) for link in search(url, name, int(per_class))]
    pd.DataFrame(links, columns=["url", "label"]).to_parquet("links.parquet")
    download(
        "links.parquet",
        input_format="parquet",
        output_folder="pictures",
        save_additional_columns=["label"],
        processes_count=os.cpu_count(),
    )
    files = sorted(Path("pictures").rglob("*.jpg"))
    assert len(files) == len(links), f"{len(files)} of {len(links)} pictures arrived"
    labels = torch.tensor([json.loads(file.with_suffix(".json").read_text())["label"] for file in files])
    save_file(probe(embed(backbone, files).clone(), labels, len(names)).state_dict(), "head.safetensors")
