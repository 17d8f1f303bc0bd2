description: Top-k, each engine alone, cleaning and sampling, on Pets or with --set extends=cars and so on.
# Tables 3, 10 and 11.
extends: pets
head: [linear, mlp]
data: web
variants:
  - data: [web, curated]
  - top_k: [10, 20, 50, 100, 200]
  - engine: [[google], [bing], [duckduckgo], [flickr]]
  - {clean: c2c, clean_backbone: facebook/dinov2-giant, duplicate_cosine: 0.99, outlier_cosine: 0.2}
  - sampling: uniform
