"""SigLIP, CLIP, DINOv2 and ViT on OpenVINO, in graphs written straight from their weights: no torch, no tracing."""
