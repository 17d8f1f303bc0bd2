"""Advice that names a command or an option, in the command line's words and in the app's.

A message names no flag itself. It takes a clause from here, as in `f"{cause}; {advice.RETRAIN}."`, and so stays
plain text that can be saved and printed as JSON. The app passes each message through `for_page` before showing it.
"""

import re
from dataclasses import dataclass

_SLOT = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True)
class Advice:
    """A clause in lower case. `{name}` in it stands for a class's name, and `{words}` for a query."""

    command_line: str
    page: str
    visitor: str = ""  # For a Space's page, where that lacks what `page` speaks of.

    def __str__(self) -> str:
        return self.command_line

    def about(self, name: str, words: str = "", *, opening: bool = False) -> str:
        return (self.opening if opening else self.command_line).format(name=name, words=words)

    @property
    def opening(self) -> str:
        """For the start of a sentence."""
        return _capital(self.command_line)


LEARN = Advice("run `c2c learn`", "press Learn")
RETRAIN = Advice("run `c2c retrain`", "press Retrain")
SMALL_MODEL = Advice("export it with --small", "tick “Small”")
OTHER_ENGINE = Advice("choose another --engine", "choose another engine under Settings", "add your own photos")
OTHER_WORDS = Advice(
    "try another --suffix or --engine",
    "try another kind of thing, or another engine under Settings",
    "try another kind of thing",
)
OTHER_QUERY = Advice('use --query "{name}=WORDS"', "give it another query on its card")
MORE_PICTURES = Advice("raise --per-class", "raise “Pictures a class”")
ALL_OWN_CLASSES = Advice("to learn them too, give --labelled again with no names", "add them as classes to learn them")
FORGET_FOLDER = Advice('run `c2c forget "{name}"`', "take the folder out under Settings")
FORGET_PICTURE = Advice('run `c2c forget` on "{name}"', "delete it under Review")
CHANGE_OWN = Advice(
    "give it another class with `c2c label`, or take it out with `c2c forget`",
    "move or delete it in its folder, or add it to the right class under Learn",
)
NAME_CLASSES = Advice("type them (c2c learn fox wolf), or use --classes FILE or --labelled FOLDER", "type some")
LABEL_OTHER = Advice("add some with `c2c label other PICTURES`", "add pictures of some to that class")
NAME_HEAD = Advice(
    "read the file and run `c2c learn --head FILE`, or go back to the default with `c2c learn --head gda`",
    "choose another head under Settings",
)
OTHER_PROJECT = Advice("choose another --project", "start the app on another folder")
NEW_PROJECT = Advice("learn the classes again in a new --project", "start the app on a new folder, and learn again")
LEARN_FIRST = Advice("run `c2c learn NAMES` first, or give --project", "give it some classes under Learn first")
PREDICT_WITH = Advice("`c2c predict --model {name}` does not need it", "the model in {name} does not need it")
LIST_CLASSES = Advice("`c2c classes` lists the ones it has", "the Learn tab shows the ones it has")
REMOVE_CLASS = Advice("`c2c remove` forgets a class", "Remove, on a class's card, forgets it")
CONTACT_SHEET = Advice("the contact sheet", "the Review tab")
THIS_QUERY = Advice('try --query "{name}={words}"', "try the query “{words}” on its card")
WITH_KIND = Advice(
    'try --suffix KIND or --query "{name}={name} KIND"', "fill in “Kind of thing”, or try the query “{name} KIND”"
)
A_SUFFIX = Advice("a --suffix", "a “Kind of thing”")
QUERY_IN_FILE = Advice(
    "keep the label and give it another query, such as a Latin name, in a --classes file with the columns name,query",
    "learn it under another name, such as a Latin one, and then rename it",
)
THESE_ENGINES = Advice("use --engine with", "under Settings, choose")
NO_CLEANING = Advice("try other queries or --clean none", "choose the cleaning none under Settings", "try other names")
AUTO_CLEANING = Advice("try --clean auto", "choose the cleaning auto under Settings")
USUAL_HEAD = Advice("run `c2c learn --head gda`", "under Settings, choose the head gda and press Learn")
ALLOW_PRIVATE = Advice("add --allow-private-hosts", "start the app with private hosts allowed", "give public links")
ADAPT = Advice("run `c2c adapt`", "adapt the model on the command line")


def for_page(message: str, *, hosted: bool = False) -> str:
    for each in globals().values():
        if isinstance(each, Advice):
            words = each.visitor if hosted and each.visitor else each.page
            message = _replaced(message, each.command_line, words)
            message = _replaced(message, each.opening, _capital(words))
    return message


def _replaced(message: str, typed: str, shown: str) -> str:
    """What stands in a slot of `typed` goes into that slot of `shown`."""
    parts = _SLOT.split(typed)  # Text and slots' names, in turn.
    pattern = "(.+?)".join(map(re.escape, parts[::2]))
    return re.sub(pattern, lambda found: shown.format_map(dict(zip(parts[1::2], found.groups(), strict=True))), message)


def _capital(clause: str) -> str:
    return clause[0].upper() + clause[1:]
