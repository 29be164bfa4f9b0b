"""Classifications and business units, and the label that they make on an entry."""

import unicodedata
from typing import Literal, get_args

import msgspec

Classification = Literal["PUBLIC", "INTERNAL", "CONFIDENTIAL", "RESTRICTED"]
CLASSIFICATIONS: tuple[Classification, ...] = get_args(Classification)  # lowest first
EVERY_UNIT = "*"


class Label(msgspec.Struct, frozen=True):
    """What a reader must hold: this clearance or a higher one, and each of these units."""

    classification: Classification
    units: tuple[str, ...] = ()

    @property
    def level(self) -> int:
        return CLASSIFICATIONS.index(self.classification)

    def covers(self, other: "Label") -> bool:
        return self.level >= other.level and (EVERY_UNIT in self.units or set(other.units) <= set(self.units))


EVERYTHING = Label("RESTRICTED", (EVERY_UNIT,))


def name_key(name: str) -> str:
    """Letter case, letter width and spacing do not tell two units, studies or holds apart."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def full_name(row_id: str, place: str, classification: str) -> str:
    """Of a row of the register. The place of a control is its unit. That of any other is its control's full name."""
    return f"{row_id}@{place}/{classification}"
