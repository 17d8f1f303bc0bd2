"""Tiny random backbones, saved as the Hub would hold them. Each takes a folder and returns it."""

import json
import string
from pathlib import Path

SIZE = 32
WIDTH = 32
_TOWER = {"hidden_size": WIDTH, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
_VISION = {**_TOWER, "image_size": SIZE, "patch_size": 8}
_TOKENS = ["<pad>", "<unk>", "<eos>", "<bos>", *string.ascii_lowercase, *string.digits, " "]
_TEXT = {**_TOWER, "vocab_size": len(_TOKENS), "max_position_embeddings": 64, "pad_token_id": 0, "bos_token_id": 3}
_CROPPED = {"size": {"shortest_edge": 36}, "crop_size": {"height": SIZE, "width": SIZE}}


def tiny_dinov2(folder, seed=0):
    config = {key: value for key, value in _VISION.items() if key != "intermediate_size"}
    return _save(folder, seed, "Dinov2Model", config, {"image_processor_type": "BitImageProcessor", **_CROPPED})


def tiny_vit(folder, seed=0):
    return _save(folder, seed, "ViTModel", _VISION, {"size": SIZE})


def tiny_resnet(folder, seed=0):
    config = {"embedding_size": 8, "hidden_sizes": [16, WIDTH], "depths": [1, 1]}
    processor = {"image_processor_type": "ConvNextImageProcessor", "size": {"shortest_edge": SIZE}, "crop_pct": 0.875}
    return _save(folder, seed, "ResNetModel", config, processor)


def tiny_siglip(folder, seed=0, width=WIDTH):
    wide = {"hidden_size": width}
    config = {"vision_config": _VISION | wide, "text_config": {**_TEXT, "eos_token_id": 2} | wide}
    processor = {"image_processor_type": "SiglipImageProcessor", "size": {"height": SIZE, "width": SIZE}}
    return _add_tokenizer(_save(folder, seed, "SiglipModel", config, processor), ["input_ids"])


def tiny_clip(folder, seed=0):
    config = {"vision_config": _VISION, "text_config": {**_TEXT, "eos_token_id": 2}, "projection_dim": 24}
    processor = {"image_processor_type": "CLIPImageProcessor", **_CROPPED}
    # CLIP pools at the highest token id when that of <eos> is 2, so give it another.
    config["text_config"] |= {"eos_token_id": 3, "bos_token_id": 2}
    return _add_tokenizer(_save(folder, seed, "CLIPModel", config, processor), ["input_ids", "attention_mask"], end=3)


def _save(folder, seed, architecture, config, processor):
    import torch
    import transformers

    folder = Path(folder)
    model_class = getattr(transformers, architecture)
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(seed)
        model = model_class(model_class.config_class(**config))
        # Fresh norms are identities and fresh biases zero, which would hide a swapped or forgotten one.
        for name, parameter in model.named_parameters():
            if parameter.ndim == 1 and not name.startswith("logit_"):
                parameter += 0.05 * torch.randn_like(parameter)
        if architecture == "SiglipModel":
            model.logit_scale.fill_(3.0)
            model.logit_bias.fill_(-2.0)
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return folder


def _add_tokenizer(folder, inputs, end=2):
    from tokenizers import Tokenizer, models, processors
    from transformers import PreTrainedTokenizerFast

    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(_TOKENS)}, [], unk_token="<unk>"))
    last = _TOKENS[end]
    tokenizer.post_processor = processors.TemplateProcessing(single=f"$A {last}", special_tokens=[(last, end)])
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>", unk_token="<unk>", eos_token=last, model_input_names=inputs
    ).save_pretrained(folder)
    return folder
