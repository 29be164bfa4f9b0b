"""A workbook stores the id 007 as the number 7 with the format `000`. The library gives only the number."""

import re
from typing import NamedTuple
from xml.etree import ElementTree

_BUILT_IN = {"2": "0.00"}
_LITERAL = r'(?:"[^"]*"|\\.|[-_ ])*'
_PADDED = re.compile(rf"({_LITERAL})(0+)(?:\.(0+))?({_LITERAL})")


class Padding(NamedTuple):
    before: str
    digits: int
    decimals: int
    after: str

    def shown(self, number: str) -> str:
        """Zeros are added, and no digit is rounded away."""
        whole, _, fraction = number.partition(".")
        fraction = fraction.ljust(self.decimals, "0")
        return f"{self.before}{whole.zfill(self.digits)}{'.' * bool(fraction)}{fraction}{self.after}"


def paddings(styles: bytes) -> dict[str, Padding]:
    """The formats that add zeros or text to a number, by a cell's attribute `s`."""
    root, found = ElementTree.fromstring(styles), {}
    own = {each.get("numFmtId", ""): each.get("formatCode", "") for each in root.iterfind("{*}numFmts/{*}numFmt")}
    codes = _BUILT_IN | own
    for index, style in enumerate(root.iterfind("{*}cellXfs/{*}xf")):
        if parts := _PADDED.fullmatch(codes.get(style.get("numFmtId", ""), "")):
            found[str(index)] = Padding(_plain(parts[1]), len(parts[2]), len(parts[3] or ""), _plain(parts[4]))
    return found


def _plain(literal: str) -> str:
    """`_` and the character after it only leave room."""
    return re.sub(r'"([^"]*)"|\\(.)|_.?', lambda piece: piece[1] or piece[2] or "", literal)
