"""Stops a query that would bring back pornography, before it is sent. The word lists are model-written and English."""

import re
import unicodedata

from c2c_hf.core.messages import C2CError
from c2c_hf.search.records import Query

# Whole words only, so cocker, shiitake, Essex and titmouse pass. "tit", "sperm", "booby" and "breast" name
# ordinary things far more often than not, and are left to safe search.
_EXPLICIT = re.compile(
    r"\b(anal|anus|ass|asses|asshole|arse|bdsm|bestiality|blow ?jobs?|boobs?|breasts|bukkake|camgirls?|clitoris|cocks?"
    r"|creampie|cum|cumshots?|cunts?|dicks?|dildos?|ejaculation|erotica?|fellatio|fetish|fuck\w*|gangbang|genitals?"
    r"|genitalia|hand ?jobs?|hentai|incest|jailbait|loli|lolicon|masturbat\w+|milfs?|naked|nipples?|nsfw|nudes?"
    r"|nudity|nudists?|onlyfans|orgasms?|orgy|penis|penises|porn\w*|pussy|pussies|rule ?34|sex|sexual|sexy|sluts?"
    r"|threesome|tits|titties|topless|upskirt|vaginas?|vulva|whores?|xxx)\b"
)
_ORDINARY = re.compile(
    r"\b(naked (mole|eye|lady|ladies|cake|bike|barley|oats?|neck|goby|man orchid)|pussy (willows?|toes|bow|cat)"
    r"|cocks? of the rock|cock s ?(comb|foot|spur)|cock (pheasant|robin|sparrow)"
    r"|(blue|great|coal|marsh|willow|crested|bearded|tailed|penduline) tits"
    r"|(chicken|duck|turkey) breasts|(stop|ball|weather|shuttle|game) cocks?"
    r"|(moby|spotted|slippery) dick|anal fins?|(summa|magna) cum laude|sex pistols|sex link"
    r"|nude (lipsticks?|heels|pumps|shoes)|(grease|pipe|bottle|spoke) nipples?|nipple cactus|super bowl xxx)\b"
)


def refuse_explicit(query: Query) -> None:
    letters = unicodedata.normalize("NFKD", query.text).casefold()
    plain = "".join(letter for letter in letters if unicodedata.category(letter) not in ("Mn", "Cf"))
    if found := _EXPLICIT.search(_ORDINARY.sub("", " ".join(re.findall(r"[^\W_]+", plain)))):
        raise C2CError(
            f"The query {query.text!r} has the explicit word {found[0]!r}, so nothing was sent. Keep the label and "
            "give it another query, such as a Latin name, in a --classes file with the columns name,query."
        )
