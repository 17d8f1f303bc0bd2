"""Advice that names a command or an option, in the command line's words and in the app's.

A message names no flag itself. It takes a clause from here, as in `f"{cause}; {advice.RETRAIN}."`, and so stays
plain text that can be saved and printed as JSON. The app passes each message through `for_page` before showing it.
"""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Advice:
    """A clause in lower case. `{name}` in it stands for a class's name."""

    command_line: str
    page: str
    visitor: str = ""  # For a Space's page, where that lacks what `page` speaks of.

    def __str__(self) -> str:
        return self.command_line

    def about(self, name: str) -> str:
        return self.command_line.replace("{name}", name)

    @property
    def opening(self) -> str:
        """For the start of a sentence."""
        return _capital(self.command_line)


LEARN = Advice("run `c2c learn`", "press Learn")
RETRAIN = Advice("run `c2c retrain`", "press Retrain")
OTHER_ENGINE = Advice("choose another --engine", "choose another engine under Settings")
OTHER_WORDS = Advice("try another --suffix or --engine", "try another kind of thing, or another engine under Settings")
OTHER_QUERY = Advice('use --query "{name}=WORDS"', "give it another query on its card")
MORE_PICTURES = Advice("raise --per-class", "raise “Pictures a class”")
ALL_OWN_CLASSES = Advice("to learn them too, give --labelled again with no names", "add them as classes to learn them")
FORGET_FOLDER = Advice('run `c2c forget "{name}"`', "take the folder out under Settings")
CHANGE_OWN = Advice(
    "give it another class with `c2c label`, or take it out with `c2c forget`",
    "label it again, or delete it in its folder",
)
NAME_CLASSES = Advice("type them (c2c learn fox wolf), or use --classes FILE or --labelled FOLDER", "type some")
OTHER_PROJECT = Advice("choose another --project", "start the app on another folder")


def for_page(message: str, *, hosted: bool = False) -> str:
    for each in globals().values():
        if isinstance(each, Advice):
            words = each.visitor if hosted and each.visitor else each.page
            for typed, shown in ((each.command_line, words), (each.opening, _capital(words))):
                message = re.sub(re.escape(typed).replace(r"\{name\}", ".+?"), shown, message)
    return message


def _capital(clause: str) -> str:
    return clause[0].upper() + clause[1:]
