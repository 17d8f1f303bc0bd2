"""SigLIP, CLIP, DINOv2 and ViT as ONNX graphs, written straight from their weights: no torch, no tracing."""
