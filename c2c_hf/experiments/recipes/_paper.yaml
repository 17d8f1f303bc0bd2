# The main setting of "From Categories to Classifiers". Flickr and Google need keys: see `c2c engines`.
engine: [bing, flickr, google, duckduckgo]
per_class: all
backbone: mocov3-resnet50  # A local folder, made from the MoCoV3 checkpoint: see docs/experiments.md.
crop: true
clean: none
sampling: balanced
early_stop: none
