"""From a class to the queries that find it, and the check that stops an explicit one before it is sent."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import date

from c2c_hf.core import advice
from c2c_hf.core.classlist import ClassSpec, class_key
from c2c_hf.core.messages import C2CError
from c2c_hf.readers.tables import lies_within, parse_date
from c2c_hf.search.licences import allowed_licences
from c2c_hf.search.records import Query

When = date | int | str | None
Licence = str | Sequence[str] | None
# The word lists are model-written and English.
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
_STYLES = re.compile(
    r"\b(art|artwork|cartoon|clip ?art|doodle|drawing|icon|illustration|painting|photo|photograph|render|silhouette"
    r"|sketch|watercolou?r)(s|es)?\b"
)


def queries_for(spec: ClassSpec, since: When = None, until: When = None, licence: Licence = None) -> list[Query]:
    """Each of the class's queries (or else its name) with each of its suffixes."""
    filters = parse_filters(since, until, licence)
    queries = (
        Query(spec.name, _text(subject, suffix, bool(spec.queries)) or spec.name, suffix, *filters)
        for suffix in spec.suffixes or ("",)
        for subject in spec.queries or (_name_as_words(spec.name),)
    )
    return list(dict.fromkeys(queries))


def better_queries(name: str, kind: str) -> list[str]:
    """Words to try, in turn, for a class whose results were mostly something else. `kind` may be empty."""
    name = _name_as_words(name)
    plain = _text(name, kind, anywhere=True)
    return [plain, f"{plain} close-up photo", f"{name} type of {kind}" if kind else f"{name} real photograph"]


def names_a_style(words: str) -> bool:
    """Whether a suffix or query says how a thing is depicted ("pencil sketch"), and so not what it is."""
    return bool(_STYLES.search(class_key(words)))


def parse_filters(since: When, until: When, licence: Licence) -> tuple[date | None, date | None, str | None]:
    first = parse_date(since) if since else None
    last = parse_date(until, end=True) if until else None
    if first and last and first > last:
        raise C2CError(f"The date range starts ({first}) after it ends ({last}); swap the two dates.")
    if not licence:
        return first, last, None
    licence = licence if isinstance(licence, str) else ",".join(licence)
    allowed_licences(licence)
    return first, last, licence


def in_range(period: str, query: Query) -> bool:
    return lies_within(period, query.since, query.until)


def _name_as_words(name: str) -> str:
    # A leading dash excludes a word. Someone who writes a query may mean that; a name does not.
    return re.sub(r"(?<!\S)-+", "", name.replace("_", " "))


def _text(subject: str, suffix: str, anywhere: bool) -> str:
    """The suffix is not said twice. A query may hold it `anywhere`, but the name "bird of paradise" is no bird."""
    words, ending = f" {subject} ".casefold(), f" {suffix} ".casefold()
    repeats = ending in words if anywhere else words.endswith(ending)
    text = subject if repeats else f"{subject} {suffix}"
    # To DuckDuckGo and SearXNG, words that start with these are commands, and one turns safe search off.
    return " ".join(re.sub(r"(?<!\S)(-?)[-!:<]*[!:<]", r"\1", text).split())


def refuse_explicit(query: Query) -> None:
    letters = unicodedata.normalize("NFKD", query.text).casefold()
    plain = "".join(letter for letter in letters if unicodedata.category(letter) not in ("Mn", "Cf"))
    if found := _EXPLICIT.search(_ORDINARY.sub("", " ".join(re.findall(r"[^\W_]+", plain)))):
        raise C2CError(
            f"The query {query.text!r} has the explicit word {found[0]!r}, so nothing was sent. "
            f"{advice.QUERY_IN_FILE.opening}."
        )
