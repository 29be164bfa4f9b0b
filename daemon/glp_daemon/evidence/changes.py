"""Works out what a write would change, within the writer's boundary. It changes nothing itself."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import apsw
import msgspec

from glp_daemon.access.boundary import TEXT_LEVEL, Boundary
from glp_daemon.evidence.collecting import COLLECTED_PREFIX
from glp_daemon.evidence.names import ambiguity, as_number, folded, is_full
from glp_daemon.evidence.tables import SHAPES
from glp_daemon.evidence.visible import Row, VisibleRows
from glp_schema.control.evidence import GIVEN, MASKED, Table, Written
from glp_schema.errors import GlpError, Refusal
from glp_schema.labels import CLASSIFICATIONS, EVERYTHING, Label, name_key
from glp_schema.shapes import UNDECODABLE

# Small enough that an entry's commit holds no call up.
PART_BYTES = 256 * 1024
NOTHING_CHANGED = "Nothing was changed."


class Part(NamedTuple):
    """The changes that one entry holds, all under one label."""

    label: Label
    is_text: bool
    rows: int
    body: bytes


class Plan:
    def __init__(self, database: apsw.Connection, boundary: Boundary, table: Table, existing: str = "update") -> None:
        self.written = Written(table)
        self._boundary, self._table, self._existing = boundary, table, existing
        self._key, self._place, self._fields, self._text = SHAPES[table]
        self._visible = VisibleRows(database, boundary, table)
        self._changes: dict[tuple[bool, int, tuple[str, ...]], list[bytes]] = defaultdict(list)
        self._seen: dict[str | int, tuple[int, int]] = {}  # by a stored row's number, or a new row's id
        self._claimed: set[str] = set()

    def write(self, piece: str) -> None:
        """`piece` is a JSON array of the table's `Given` rows."""
        kind = GIVEN[self._table]
        try:
            rows = msgspec.to_builtins(msgspec.json.decode(piece, type=list[kind]))  # type: ignore[valid-type]
        except UNDECODABLE as error:
            raise GlpError(f"The rows cannot be used: {error}.", f"Correct that value. {NOTHING_CHANGED}") from None
        self._visible.fetch([row[self._key] for row in rows])
        for row in rows:
            self._check(row)
            named = self._visible.named(row[self._key])
            if named and self._existing == "keep":
                self.written.unchanged += 1
                if not self._text and not any(self._visible.has_place_of(row, each) for each in named):
                    self.written.elsewhere += 1
            elif not self._is_repeat(row, old := self._addressed(row, named)):
                self._write(row, old)

    def require_whole_ids(self) -> None:
        """After the last piece of a sheet: a new row 7 is most likely the stored 007, if the sheet leaves that out."""
        # 4.10 may well follow 4.1, so a new id that ends in a zero after the point is what it says.
        added = (name for name in self._seen if isinstance(name, str) and not ("." in name and name.endswith("0")))
        new = {number: name for name in added if (number := as_number(name))}
        if not new or self._existing != "update":
            return
        left_out = sorted(row["id"] for row in self._visible.numbered() if row["number"] not in self._seen)
        for stored in left_out:
            if name := new.get(as_number(stored) or ""):
                otherwise = f"If they are two rows, put `{stored}` in the sheet too."
                raise _lost_zeros({"row": self._seen[name][0], self._key: name}, self._key, stored, otherwise)

    def amend(self, name: str, **fields: str) -> None:
        old = self._only(name)
        self._write({each: old[each] for each in (self._key, "control_id")} | fields | {"row": 0}, old)

    def remove(self, name: str) -> None:
        old = self._only(name)
        if self._table == "controls":
            if self._boundary.held.classification != "RESTRICTED":
                cause = "Removing a control takes the clearance RESTRICTED, which sees all that belongs to it."
                raise Refusal("boundary:control", cause, NOTHING_CHANGED)
            if self._visible.has_rows(old):
                raise GlpError(f"`{name}` still has evidence or findings.", f"Remove those first. {NOTHING_CHANGED}")
        self.written.removed += 1
        self._note(old, None)

    def parts(self) -> Iterator[Part]:
        """Rows come before their texts."""
        for (is_text, level, units), changes in sorted(self._changes.items()):
            label, start, size = Label(CLASSIFICATIONS[level], units), 0, 0
            for end, change in enumerate(changes, 1):
                if (size := size + len(change)) >= PART_BYTES or end == len(changes):
                    yield Part(label, is_text, end - start, b"[%s]" % b",".join(changes[start:end]))
                    start, size = end, 0

    def _addressed(self, given: Row, named: list[Row]) -> Row | None:
        """The row that `given` updates, or None for a new one."""
        name = given[self._key]
        if is_full(name) and not named:
            raise _mistake(given, self._key, f"there is no row `{name}` that you may see.", "Check the name.")
        is_reserved = self._table == "evidence" and folded(name).startswith(COLLECTED_PREFIX)
        if is_reserved or (named and self._existing == "refuse"):
            raise _mistake(given, self._key, f"the id `{name}` is not free.", "Choose another.")
        if len(named) < 2:
            return named[0] if named else None
        fitting = [row for row in named if self._visible.has_place_of(given, row)]
        if len(fitting) > 1:
            fitting = [row for row in fitting if row["classification"] == given["classification"]]
        if len(fitting) != 1:
            raise _mistake(given, self._key, *ambiguity(name, [self._visible.name(row) for row in named]))
        return fitting[0]

    def _control(self, given: Row, old: Row | None) -> Row:
        """A row stays with its control for as long as it gives that control's id."""
        name = given["control_id"]
        if old and folded(name) == folded(old["control_id"]):
            return self._visible.control_of(old)
        if old and name == as_number(old["control_id"]):
            otherwise = f"To move the row, write `{self._visible.controls(name)[0]['name']}`."
            raise _lost_zeros(given, "control_id", old["control_id"], otherwise)
        if len(named := self._visible.controls(name)) > 1:
            raise _mistake(given, "control_id", *ambiguity(name, [each["name"] for each in named]))
        return named[0]

    def _write(self, given: Row, old: Row | None) -> None:
        written, new = self.written, given
        if old:
            new = old | given | {self._key: old[self._key]}
        if self._text:
            control = self._control(given, old)
            new = new | {"control_id": control["control_id"], "control": control["name"]}
            # A list that was saved with masked text and is read in again must not overwrite the text.
            if old and self._text in given and (not self._boundary.reads_text or given[self._text] == MASKED):
                new[self._text] = old[self._text]
                written.text_kept += 1
        if new.get("valid_until") and new["valid_until"] < new["collected_at"]:
            raise _mistake(given, "valid_until", "it lies before `collected_at`.", "Correct one of the two.")
        if old:
            self._require_free_label(given, old, new)
            if self._visible.label(old)[1] != self._visible.label(new)[1]:
                self._require_sight_of_all_that_moves(given)
                written.moved += 1
        if not self._note(old, new):
            written.unchanged += 1
        elif old:
            written.changed += 1
        else:
            written.added += 1

    def _require_sight_of_all_that_moves(self, given: Row) -> None:
        """It goes by the clearance alone: a refusal only where something is hidden would tell of that."""
        needed = TEXT_LEVEL if self._text else EVERYTHING.level
        if self._boundary.held.level < needed:
            along = self._text or "evidence and findings"
            cause = (
                f"a move to another unit takes the clearance {CLASSIFICATIONS[needed]}, as the {along} would go too."
            )
            raise _outside(given, "control_id" if self._text else "business_unit", cause)

    def _require_free_label(self, given: Row, old: Row, new: Row) -> None:
        """Rows with one id keep their full names apart. One with the new name would be visible, as the new row is."""
        if others := [row for row in self._visible.named(old[self._key]) if row is not old]:
            name = self._visible.name(new)
            if folded(name) in self._claimed or any(folded(self._visible.name(row)) == folded(name) for row in others):
                raise _mistake(given, self._key, f"another row is `{name}` already.", "Remove one of the two first.")
            self._claimed.add(folded(name))

    def _check(self, given: Row) -> None:
        held = self._boundary.held
        if self._text and not self._visible.controls(given["control_id"]):
            cause = f"there is no control `{given['control_id']}` that you may see."
            raise _mistake(given, "control_id", cause, "Correct it, or import the controls first.")
        if CLASSIFICATIONS.index(given["classification"]) > held.level:
            cause = f"{given['classification']} is above your clearance, {held.classification}."
            raise _outside(given, "classification", f"{cause} A row with no classification is RESTRICTED.")
        if not self._text and not held.covers(Label("PUBLIC", (name_key(given["business_unit"]),))):
            raise _outside(given, "business_unit", f"`{given['business_unit']}` is not one of your units.")

    def _note(self, old: Row | None, new: Row | None) -> bool:
        """A change stands under the labels of both its values, and its text under CONFIDENTIAL at least."""
        before = old and {name: old[name] for name in self._fields}
        after = new and {name: new.get(name) for name in self._fields}
        text = self._text or ""
        old_text, new_text = old and old.get(text), new and new.get(text)
        if before == after and old_text == new_text:
            return False
        sides = [row for row in (old, new) if row]
        row_id, labels = sides[0][self._key], [self._visible.label(row) for row in sides]
        level, units = max(labels)[0], tuple(sorted({unit for _, unit in labels}))
        if before != after:
            self._changes[False, level, units].append(_encode({"id": row_id, "old": before, "new": after}))
        if old_text != new_text:
            whose = {name: sides[-1][name] for name in (self._place, "classification")}
            change = {"id": row_id, "row": whose, "old": old and {text: old_text}, "new": new and {text: new_text}}
            self._changes[True, max(level, TEXT_LEVEL), units].append(_encode(change))
        return True

    def _only(self, name: str) -> Row:
        self._visible.fetch([name])
        if not (named := self._visible.named(name)):
            raise GlpError(f"`{name}` is not among the {self._table} that you may change.", "Check the id.")
        if len(named) > 1:
            raise GlpError(*ambiguity(name, [self._visible.name(row) for row in named]))
        return named[0]

    def _is_repeat(self, row: Row, old: Row | None) -> bool:
        row_id = old["number"] if old else folded(row[self._key])
        content = hash(tuple(row.values())[1:])  # all but the row's number in the sheet
        if (earlier := self._seen.get(row_id)) is None:
            self._seen[row_id] = row["row"], content
        elif earlier[1] != content:
            cause = f"`{row[self._key]}` also stands in row {earlier[0]}, with other values."
            raise _mistake(row, self._key, cause, "Keep one of the two.")
        return earlier is not None


_encode = msgspec.json.Encoder().encode


def _cell(row: Row, column: str) -> str:
    return f"Row {row['row']}, column {column}" if row["row"] else column


def _mistake(row: Row, column: str, cause: str, remedy: str) -> GlpError:
    return GlpError(f"{_cell(row, column)}: {cause}", f"{remedy} {NOTHING_CHANGED}")


def _lost_zeros(row: Row, column: str, stored: str, otherwise: str) -> GlpError:
    cause = f"`{row[column]}` may be `{stored}`, since a spreadsheet program drops the zeros of a number."
    return _mistake(row, column, cause, f"Format the column as text and write `{stored}`. {otherwise}")


def _outside(row: Row, column: str, cause: str) -> Refusal:
    remedy = f"Nobody writes a row that they could not read. {NOTHING_CHANGED}"
    return Refusal("boundary:write", f"{_cell(row, column)}: {cause}", remedy)
