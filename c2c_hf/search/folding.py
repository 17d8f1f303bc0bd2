"""Folds text of any script to lower-case words with one space between them, so that " cat " is a whole word."""

import re
import unicodedata
from typing import Any

import numpy as np

_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "THAI", "LAO", "KHMER", "MYANMAR")
_KATAKANA_WORD = re.compile("[\u30a1-\u30ff]+")
# The accents of Latin, Greek and Cyrillic, the vowel points of Hebrew and Arabic, and characters that show nothing.
_OPTIONAL = re.compile("[\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u065f\u00ad\u200c-\u200f\u2060\ufe00-\ufe0f]")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"})
_ASCII_FOLDING = bytes(b if b > 127 else ord(chr(b).lower() if chr(b).isalnum() else " ") for b in range(256))
_SPACE, END_OF_CAPTION = 0x20, 0xFF  # UTF-8 never uses the latter.


class _Folding(dict[int, str]):
    """A table for `str.translate`, filled as characters are met."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        if unicodedata.category(character)[0] in "LNM" or (_OPTIONAL.match(character) and character != "\u05be"):
            parts = _OPTIONAL.sub("", unicodedata.normalize("NFKD", character).casefold())
            folded = unicodedata.normalize("NFC", parts.translate(_PLAIN_LETTERS))
        else:
            folded = " "
        # Where words are written without spaces, each character counts as one.
        self[code] = f" {folded} " if unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS) else folded
        return self[code]


_FOLDING = _Folding()


def fold(texts: Any) -> bytes:
    """A pyarrow array of strings as UTF-8. Each text becomes " its words " and the byte `END_OF_CAPTION`."""
    import pyarrow as pa
    import pyarrow.compute as pc

    foreign = pc.invert(pc.string_is_ascii(texts))
    folded = [
        _KATAKANA_WORD.sub(
            r" \g<0> ", unicodedata.normalize("NFC", unicodedata.normalize("NFC", text).translate(_FOLDING))
        )
        for text in texts.filter(foreign).to_pylist()
    ]
    texts = pc.replace_with_mask(texts, foreign, pa.array(folded, texts.type)).cast(pa.binary())
    framed = pc.binary_join_element_wise(b" ", texts, bytes([_SPACE, END_OF_CAPTION]), b"")
    data = np.frombuffer(joined(framed).translate(_ASCII_FOLDING), np.uint8)
    spaces = data == _SPACE
    return data[np.r_[True, ~(spaces[1:] & spaces[:-1])]].tobytes()


def joined(array: Any) -> bytes:
    """The values of a freshly computed pyarrow array, end to end."""
    _, offsets, data = array.buffers()
    return data[: int(np.frombuffer(offsets, np.int32)[len(array)])].to_pybytes()
