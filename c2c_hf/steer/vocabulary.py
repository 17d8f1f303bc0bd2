"""The kinds of thing that classes can be taken for, and their text vectors.

Encoding them takes some 15 seconds of processor time, so the default backbone's are shipped. After a change to
the list, write them again with `python benchmarks/steering.py --write-vocabulary`.
"""

from pathlib import Path

import numpy as np
import safetensors.numpy

from c2c_hf.core.examples import TextEncoder
from c2c_hf.core.vectors import unit
from c2c_hf.stats.zero_shot import prompt

# Model-written. Each has many sorts, and reads well after a name: "bombay cat". Left out are words that fit unrelated
# classes ("animal", "object"), and words for how a thing is depicted ("painting", "logo").
_WORDS = """
cat, dog, horse, cow, buffalo, sheep, goat, pig, chicken, duck, rabbit, rodent, bear, monkey, deer, antelope,
wild animal, farm animal, bird, bird of prey, owl, parrot, penguin, fish, shark, whale, sea animal, seashell, coral,
snake, lizard, turtle, frog, reptile, dinosaur, insect, butterfly, moth, beetle, bee, ant, caterpillar, spider,

flower, rose, orchid, plant, houseplant, succulent, cactus, fern, grass, weed, herb, tree, palm tree, leaf, tree bark,
seed, crop, mushroom, moss, seaweed,

food, fruit, apple, berry, citrus fruit, grape, vegetable, pepper, tomato, potato, squash, bean, nut, grain, spice,
bread, pastry, cake, cookie, dessert, candy, cheese, pasta, pizza, sushi, soup, salad, sandwich, dumpling, meat,
sausage, seafood, snack, sauce, drink, cocktail, coffee, tea, beer, wine, liquor,

car, truck, bus, van, motorcycle, scooter, bicycle, tractor, construction vehicle, military vehicle, vehicle, train,
aircraft, helicopter, drone, spacecraft, boat, ship, car part, bicycle part, wheel, engine,

tool, power tool, garden tool, kitchen utensil, cookware, tableware, knife, sword, gun, fastener, pipe fitting, valve,
machine, lab equipment, medical device, measuring instrument, knot, stationery, pen, fishing lure,

phone, laptop, computer, computer accessory, camera, camera lens, headphones, loudspeaker, television, game console,
electronic device, electronic component, circuit board, cable connector, battery, robot, appliance, vacuum cleaner,
coffee maker, lamp, clock, watch,

clothing, dress, shirt, jacket, trousers, skirt, uniform, costume, hat, helmet, shoe, sneaker, boot, bag, glasses,
jewelry, ring, fabric, hairstyle, beard, tattoo, cosmetics, perfume,

furniture, chair, table, sofa, bed, rug, door, window, roof, tile, wood, pottery, glassware, bottle, container, room,
building, house, church, temple, castle, bridge, tower, monument, city, road sign,

landscape, mountain, beach, lake, waterfall, garden, cloud, planet, galaxy, rock, mineral, gemstone, fossil, soil,
microorganism,

musical instrument, guitar, drum, sport, ball, sports equipment, gym equipment, exercise, yoga pose, dance,
martial art, hand gesture, board game, playing card, chess piece, toy, doll, video game, pokemon, superhero,

sculpture, flag, map, chart, coin, banknote, postage stamp, book, pill, skin condition, person
"""
KINDS = [word.strip() for word in _WORDS.split(",")]
PROMPTS = [prompt(word, "") for word in ("", *KINDS)]  # The blank prompt comes first.
SHIPPED = Path(__file__).with_suffix(".safetensors")


def kind_vectors(text: TextEncoder) -> np.ndarray:
    """A unit row for each of `KINDS`. The shipped ones serve if `text` gives the same vector for the blank prompt."""
    shipped, blank = safetensors.numpy.load_file(SHIPPED)["vectors"].astype(np.float32), text.encode(PROMPTS[:1])[0]
    if shipped.shape == (len(PROMPTS), len(blank)) and shipped[0] @ blank > 0.999:
        return unit(shipped[1:])
    return text.encode(PROMPTS[1:])
