"""SigLIP, CLIP and DINOv2 on OpenVINO, with graphs written straight from their weights: no torch, no tracing."""
