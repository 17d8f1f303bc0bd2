# Figures quoted from the two papers, in percent; none was measured here. `~` is a cell that the paper leaves empty.
# A row is [method, figures in the order of `benchmarks`, the settings of ours that it corresponds to].
# Rows with no settings are other people's methods, which are quoted and not rebuilt.

- source: From Categories to Classifiers, Table 1 (accuracy, MoCoV3 ResNet-50)
  benchmarks: &fine-grained [aircraft, flowers102, pets, cars, birdsnap]
  rows:
    - ["Linear probe, curated", [38.5, 83.3, 89.8, 56.3, 46.2], {head: linear, data: curated}]
    - ["Linear probe, web", [57.5, 85.7, 91.7, 62.1, 56.1], {head: linear}]
    - ["MLP adapter, curated", [46.0, 80.3, 89.7, 57.6, 47.7], {head: mlp, data: curated}]
    - ["MLP adapter, web", [65.5, 87.1, 92.8, 66.8, 53.7], {head: mlp}]
    - ["Fine-tuning, curated", [76.6, 94.3, 92.8, 91.6, 70.4], {head: finetune, data: curated}]
    - ["Fine-tuning, web", [94.8, 93.3, 94.7, 92.8, 69.9], {head: finetune}]

- source: From Categories to Classifiers, Table 2 (accuracy, name-only methods on ResNet-50)
  benchmarks: &name-only [birdsnap, aircraft, flowers102, pets, cars, dtd]
  rows:
    - ["CLIP-ZS", [32.6, 19.3, 65.9, 85.4, 55.8, 41.7]]
    - ["CaFo-ZS", [~, 17.3, 66.1, 85.8, 55.6, 50.3]]
    - ["CALIP", [~, 17.8, 66.4, 86.2, 56.3, 42.4]]
    - ["CLIP-DN", [31.2, 17.4, 63.3, 81.9, 56.6, 41.2]]
    - ["CuPL", [35.8, 19.3, 65.9, 85.1, 57.2, 47.5]]
    - ["VisDesc", [35.7, 16.3, 65.4, 82.4, 54.8, 42.0]]
    - ["SD-Clf (SD-2.0)", [~, 26.4, 66.3, 87.3, ~, ~]]
    - ["GLIDE-Syn", [38.1, 22.0, 67.1, 86.8, 56.9, 43.2]]
    - ["CaFo", [~, 21.1, 66.5, 87.5, 58.5, 50.2]]
    - ["SuS-X-LC", [38.5, 21.1, 67.1, 86.6, 57.3, 50.6]]
    - ["SuS-X-SD", [37.1, 19.5, 67.7, 85.3, 57.2, 49.2]]
    - ["C2C linear probe, CLIP", [48.1, 44.0, 82.0, 88.1, 71.3, 57.1], {head: linear, backbone: &clip50 timm/resnet50_clip.openai}]
    - ["C2C MLP adapter, CLIP", [46.6, 48.9, 84.8, 89.4, 72.6, 57.6], {head: mlp, backbone: *clip50}]
    - ["C2C linear probe, MoCoV3", [56.1, 57.5, 85.7, 91.7, 62.1, 54.6], {head: linear}]
    - ["C2C MLP adapter, MoCoV3", [53.7, 65.5, 87.1, 92.8, 66.8, 55.8], {head: mlp}]

- source: From Categories to Classifiers, Table 3 (accuracy, top-k for each engine)
  benchmarks: *fine-grained
  rows:
    - ["Linear probe, top 10", [18.3, 64.3, 82.0, 34.3, 36.4], {head: linear, top_k: 10}]
    - ["Linear probe, top 20", [33.8, 71.7, 87.3, 45.7, 42.1], {head: linear, top_k: 20}]
    - ["Linear probe, top 50", [40.8, 77.7, 88.7, 57.9, 48.5], {head: linear, top_k: 50}]
    - ["Linear probe, top 100", [52.4, 80.8, 90.1, 64.6, 52.4], {head: linear, top_k: 100}]
    - ["Linear probe, top 200", [56.6, 82.7, 90.7, 67.8, 54.6], {head: linear, top_k: 200}]
    - ["MLP adapter, top 10", [32.2, 66.0, 86.7, 39.8, 36.4], {head: mlp, top_k: 10}]
    - ["MLP adapter, top 20", [37.4, 72.6, 88.1, 49.5, 42.3], {head: mlp, top_k: 20}]
    - ["MLP adapter, top 50", [51.4, 77.3, 89.9, 61.1, 47.9], {head: mlp, top_k: 50}]
    - ["MLP adapter, top 100", [58.2, 81.9, 90.6, 65.8, 50.1], {head: mlp, top_k: 100}]
    - ["MLP adapter, top 200", [63.4, 84.1, 91.9, 70.3, 54.4], {head: mlp, top_k: 200}]

- source: From Categories to Classifiers, Table 4 (average incremental accuracy, linear probe, normal budget)
  benchmarks: &continual [split-cifar100, pacs, clear10]
  rows:
    - ["Curated", [43.2, 82.8, 70.0], {head: linear, budget: normal, data: curated}]
    - ["Web", [38.7, 80.8, 65.3], {head: linear, budget: normal}]
    - ["Web, top 20", [39.2, 79.9, 62.0], {head: linear, budget: normal, top_k: 20}]
    - ["Web, top 50", [39.5, 78.6, 60.8], {head: linear, budget: normal, top_k: 50}]

- source: From Categories to Classifiers, Table 5 (average incremental accuracy)
  benchmarks: *continual
  rows:
    - ["NCM", [48.9, 77.4, 60.7], {head: ncm}]
    - ["Linear, tight", [31.9, 75.8, 56.1], {head: linear, budget: tight}]
    - ["Linear, normal", [38.7, 80.8, 65.3], {head: linear, budget: normal}]
    - ["Linear, relaxed", [49.9, 84.2, 71.6], {head: linear, budget: relaxed}]
    - ["KNN", [59.8, 89.5, 81.2], {head: knn}]

- source: From Categories to Classifiers, Tables 4 and 5 ("Fgt.", which we read as backward transfer)
  benchmarks: *continual
  rows:
    - ["NCM", [-11.7, -0.9, -0.9]]
    - ["Linear, tight", [-13.7, -6.9, -17.1]]
    - ["Linear, normal", [-10.3, -2.7, -10.5]]
    - ["Linear, relaxed", [-7.6, -0.5, -2.6]]
    - ["KNN", [-11.3, -0.4, -0.9]]
    - ["Linear, normal, curated", [-14.1, -3.8, -15.7]]
    - ["Linear, normal, top 20", [-13.3, -2.3, -8.4]]
    - ["Linear, normal, top 50", [-14.2, -2.4, -9.4]]

- source: From Categories to Classifiers, Table 7 (average incremental accuracy, on the authors' own class list)
  benchmarks: [evotrends]
  rows:
    - ["Zero-shot CLIP ResNet-50", [62.9]]
    - ["Linear, tight", [57.7]]
    - ["Linear, normal", [69.0]]
    - ["Linear, relaxed", [72.8]]
    - ["NCM", [65.7]]
    - ["KNN", [78.6]]

- source: From Categories to Classifiers, Table 7 ("Fgt.", which we read as backward transfer)
  benchmarks: [evotrends]
  rows:
    - ["Linear, tight", [-18.2]]
    - ["Linear, normal", [-8.2]]
    - ["Linear, relaxed", [-2.7]]
    - ["NCM", [-7.4]]
    - ["KNN", [-5.5]]

- source: From Categories to Classifiers, Table 9 (accuracy, other backbones)
  benchmarks: *fine-grained
  rows:
    - ["ResNet-50, linear, curated", [31.7, 79.9, 92.1, 48.8, 50.4], {head: linear, data: curated, backbone: &rn50 microsoft/resnet-50}]
    - ["ResNet-50, linear, web", [44.2, 83.5, 92.9, 58.1, 56.2], {head: linear, backbone: *rn50}]
    - ["ResNet-50, MLP, curated", [35.5, 78.8, 92.8, 45.6, 49.2], {head: mlp, data: curated, backbone: *rn50}]
    - ["ResNet-50, MLP, web", [47.3, 84.5, 93.8, 58.0, 54.5], {head: mlp, backbone: *rn50}]
    - ["DeiT-III, linear, curated", [49.0, 98.0, 94.3, 64.5, 73.7], {head: linear, data: curated, backbone: &deit timm/deit3_base_patch16_224.fb_in22k_ft_in1k}]
    - ["DeiT-III, linear, web", [63.5, 92.9, 94.8, 71.5, 73.4], {head: linear, backbone: *deit}]
    - ["DeiT-III, MLP, curated", [48.9, 98.3, 94.3, 65.7, 72.9], {head: mlp, data: curated, backbone: *deit}]
    - ["DeiT-III, MLP, web", [67.4, 93.6, 95.0, 73.9, 75.4], {head: mlp, backbone: *deit}]
    - ["CLIP ViT-B/32, linear, curated", [40.5, 91.2, 89.5, 80.8, 56.1], {head: linear, data: curated, backbone: &clip32 openai/clip-vit-base-patch32}]
    - ["CLIP ViT-B/32, linear, web", [51.7, 86.2, 91.8, 79.3, 58.4], {head: linear, backbone: *clip32}]
    - ["CLIP ViT-B/32, MLP, curated", [44.8, 88.9, 90.9, 79.9, 55.3], {head: mlp, data: curated, backbone: *clip32}]
    - ["CLIP ViT-B/32, MLP, web", [57.8, 86.8, 92.6, 81.1, 57.1], {head: mlp, backbone: *clip32}]
    - ["CLIP ResNet-50, linear, curated", [31.9, 80.5, 81.8, 69.2, 44.7], {head: linear, data: curated, backbone: *clip50}]
    - ["CLIP ResNet-50, linear, web", [44.0, 82.0, 88.1, 71.3, 48.1], {head: linear, backbone: *clip50}]
    - ["CLIP ResNet-50, MLP, curated", [34.3, 78.3, 85.7, 69.0, 45.2], {head: mlp, data: curated, backbone: *clip50}]
    - ["CLIP ResNet-50, MLP, web", [48.9, 84.8, 89.4, 72.6, 46.6], {head: mlp, backbone: *clip50}]

- source: From Categories to Classifiers, Table 10 (accuracy, each engine alone)
  benchmarks: *fine-grained
  rows:
    - ["Linear probe, Google", [42.0, 75.7, 88.9, 63.2, 48.9], {head: linear, engine: google}]
    - ["Linear probe, Bing", [48.9, 81.3, 88.8, 55.7, 47.2], {head: linear, engine: bing}]
    - ["Linear probe, DuckDuckGo", [47.4, 80.4, 88.8, 59.0, 46.7], {head: linear, engine: duckduckgo}]
    - ["Linear probe, Flickr", [58.9, 82.5, 89.9, ~, 52.8], {head: linear, engine: flickr}]
    - ["MLP adapter, Google", [49.2, 78.3, 90.3, 65.6, 48.9], {head: mlp, engine: google}]
    - ["MLP adapter, Bing", [54.5, 81.7, 90.1, 60.3, 48.7], {head: mlp, engine: bing}]
    - ["MLP adapter, DuckDuckGo", [54.0, 81.6, 90.1, 62.4, 47.5], {head: mlp, engine: duckduckgo}]
    - ["MLP adapter, Flickr", [62.8, 83.0, 91.7, ~, 50.7], {head: mlp, engine: flickr}]

- source: From Categories to Classifiers, Table 11 (accuracy, cleaning and sampling)
  benchmarks: *fine-grained
  rows:
    - ["Linear probe, after cleaning", [57.3, 83.3, 91.7, 69.2, ~], {head: linear, clean: c2c, clean_backbone: facebook/dinov2-giant}]
    - ["MLP adapter, after cleaning", [64.6, 84.8, 93.1, 71.0, ~], {head: mlp, clean: c2c, clean_backbone: facebook/dinov2-giant}]
    - ["Linear probe, uniform sampling", [61.2, 84.6, 91.8, 68.7, 56.8], {head: linear, sampling: uniform}]
    - ["MLP adapter, uniform sampling", [66.2, 86.4, 92.6, 70.1, 53.8], {head: mlp, sampling: uniform}]

- source: From Categories to Classifiers, Table 12 (accuracy, name-only methods on ViT-B/16)
  benchmarks: *name-only
  rows:
    - ["CLIP-ZS", [39.1, 27.1, 70.4, 88.9, 65.6, 46.0], {head: zero-shot, backbone: &clip16 openai/clip-vit-base-patch16}]
    - ["CLIP-ZS (OpenCLIP-2B)", [~, 25.9, 71.7, 90.2, 87.4, ~]]
    - ["CuPL (OpenCLIP-2B)", [~, 29.6, 72.3, 91.2, 88.6, ~]]
    - ["VisDesc", [~, ~, ~, 86.9, ~, 45.6]]
    - ["VisDesc (OpenCLIP-2B)", [~, 28.5, 72.1, 90.2, 87.9, ~]]
    - ["GLIDE-Syn", [46.8, 30.8, 72.6, 90.4, 66.9, 44.9]]
    - ["SuS-LC", [47.7, 30.5, 73.8, 91.6, 65.9, 55.3]]
    - ["SuS-SD", [45.5, 28.7, 73.1, 90.6, 66.1, 54.6]]
    - ["Retrieval+SSL (OpenCLIP-2B)", [~, 26.2, 72.1, 90.4, 88.0, ~]]
    - ["Priming (OpenCLIP-2B)", [~, 33.0, 79.8, 91.9, 89.3, ~]]
    - ["Priming+CuPL (OpenCLIP-2B)", [~, 36.0, 80.0, 91.9, 90.2, ~]]
    - ["C2C linear probe, CLIP", [62.7, 62.0, 87.8, 94.1, 83.8, 61.0], {head: linear, backbone: *clip16}]
    - ["C2C MLP adapter, CLIP", [64.4, 66.2, 89.9, 94.5, 85.5, 61.8], {head: mlp, backbone: *clip16}]
    - ["C2C linear probe, DeiT-III", [73.4, 63.5, 92.9, 94.8, 71.5, 57.6], {head: linear, backbone: *deit}]
    - ["C2C MLP adapter, DeiT-III", [75.4, 67.4, 93.6, 95.0, 73.9, 60.4], {head: mlp, backbone: *deit}]

- source: From Categories to Classifiers, Table 14 (average incremental accuracy, linear probe)
  benchmarks: [pacs, split-cifar100, clear10]
  rows:
    - ["Tight, curated", [77.1, 35.9, 62.1], {head: linear, budget: tight, data: curated}]
    - ["Tight, top 20", [73.3, 31.1, 52.3], {head: linear, budget: tight, top_k: 20}]
    - ["Tight, top 50", [72.8, 31.3, 56.5], {head: linear, budget: tight, top_k: 50}]
    - ["Relaxed, curated", [88.6, 57.7, 81.8], {head: linear, budget: relaxed, data: curated}]
    - ["Relaxed, top 20", [82.9, 48.0, 66.9], {head: linear, budget: relaxed, top_k: 20}]
    - ["Relaxed, top 50", [84.1, 50.0, 70.0], {head: linear, budget: relaxed, top_k: 50}]

- source: From Categories to Classifiers, Appendix D.3 (average incremental accuracy)
  benchmarks: [split-cifar100]
  rows:
    - ["Linear, normal, web pictures not scaled down", [30.3], {head: linear, budget: normal, downscale: false}]

- source: Softly Update-Drop, as reported with the authors' two releases (accuracy averaged over classes)
  benchmarks: [update-drop-cub, update-drop-aircraft, update-drop-cars]
  rows:
    - ["Softly Update-Drop, journal release", [78.17, 77.95, 83.50], {head: finetune, sampling: uniform, clean: update-drop}]
    - ["Update-Drop, conference release", [77.22, 72.88, 78.71], {head: finetune, sampling: uniform, clean: update-drop, release: conference}]
    - ["Co-teaching", [73.85, 72.76, 73.10], {head: finetune, sampling: uniform, clean: co-teaching}]
    - ["Decoupling", [70.56, 75.97, 75.00], {head: finetune, sampling: uniform, clean: decoupling}]
