"""Flows headings and tables over A4 pages, each with the report's title and `Page x of y`."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from pathlib import Path

from reportlab.lib.colors import Color, HexColor
from reportlab.lib.pagesizes import A4, landscape
from reportlab.pdfgen.canvas import Canvas

from glp_client.reports.model import Paragraph, PrintedTable, Report
from glp_client.reports.pdf.lettering import BOLD, REGULAR, Line, load, runs, width_of, wrap

PAGE_WIDTH, PAGE_HEIGHT = landscape(A4)
MARGIN = 40
WIDTH, TOP, BOTTOM = PAGE_WIDTH - 2 * MARGIN, PAGE_HEIGHT - 58, 46
SIZE, FACT_SIZE, SPACING, PADDING = 7.5, 8.5, 1.3, 3.5
LABEL_WIDTH = 145
KEPT_TOGETHER_LINES = 14
BLACK, GREY, RULE, BAND, TINT = map(HexColor, ("#000000", "#555555", "#B8C0C8", "#DDE4EC", "#FDF3DC"))
# What a caller wrote never begins a line of its cell, and is never bold, so it cannot pose as a signature.
HANG = "    "
_PAGE_COUNT = "PageCount"


class Pages:
    def __init__(self, report: Report, path: Path) -> None:
        load(REGULAR)
        load(BOLD)
        self._report, self._words = report, report.words
        self.canvas = Canvas(
            str(path),
            (PAGE_WIDTH, PAGE_HEIGHT),
            pageCompression=1,
            initialFontName=REGULAR,  # type: ignore[arg-type]  # the stub is wrong
            lang=self._words.language,
        )
        self._begin_page()

    def heading(self, text: str, size: float = 11) -> None:
        lines = wrap(text, "", WIDTH, size)
        self._need(len(lines) * size * SPACING + 75)
        self._y -= 0 if self._y == TOP else 14
        self.canvas.bookmarkHorizontalAbsolute(key := f"{self.canvas.getPageNumber()}:{self._y}", self._y + 10)
        self.canvas.addOutlineEntry("".join(line.bold for line in lines), key)
        self._draw(lines, MARGIN, self._y, size)
        self._y -= len(lines) * size * SPACING + 5

    def facts(self, facts: Sequence[Paragraph], size: float = FACT_SIZE) -> None:
        widths = LABEL_WIDTH, WIDTH - LABEL_WIDTH
        for label, text in facts:
            cells = [Paragraph(label, "")], [Paragraph("", text)]
            self._row(self._wrapped(cells, widths, size), widths, size)

    def table(self, table: PrintedTable) -> None:
        self.heading(table.title)
        total = sum(column.width for column in table.columns)
        widths = [WIDTH * column.width / total for column in table.columns]
        head = self._wrapped([[Paragraph(self._words.label(each.name), "")] for each in table.columns], widths, SIZE)
        is_empty = True
        for row in table.rows():
            cells = self._wrapped(row.cells, widths, SIZE)
            if is_empty:
                self._band(head, widths, SIZE, BAND)
            self._row(cells, widths, SIZE, TINT if row.stands_out else None, (table.title, head))
            is_empty = False
        if is_empty:
            self.note(self._words("none"))

    def note(self, text: str) -> None:
        self._need(FACT_SIZE * SPACING + PADDING)
        self._draw(wrap("", text, WIDTH, FACT_SIZE), MARGIN, self._y - PADDING, FACT_SIZE)
        self._y -= FACT_SIZE * SPACING + PADDING

    def new_page(self) -> None:
        self.canvas.showPage()
        self._begin_page()

    def finish(self) -> None:
        """The number of pages is known only now. Each page has referred to this drawing of it."""
        end = f"— {self._words('end')} —"
        self._draw([Line(end, "")], PAGE_WIDTH - MARGIN - 110 - width_of(end, BOLD, SIZE), 36, SIZE, GREY)
        count = self.canvas.getPageNumber()
        self.canvas.showPage()
        self.canvas.beginForm(_PAGE_COUNT)
        self._draw([Line("", str(count))], PAGE_WIDTH - MARGIN - 20, 36, SIZE, GREY)
        self.canvas.endForm()

    def _begin_page(self) -> None:
        self._y, report = TOP, self._report
        self.canvas.setStrokeColor(RULE)
        self.canvas.setLineWidth(0.4)
        self._draw([Line(report.title, f"   {report.subtitle}")], MARGIN, PAGE_HEIGHT - 28, SIZE, GREY)
        self._draw(wrap("", report.footer, WIDTH - 220, SIZE)[:1], MARGIN, 36, SIZE, GREY)
        page = self._words("page", page=str(self.canvas.getPageNumber())) + " "
        self._draw([Line("", page)], PAGE_WIDTH - MARGIN - 20 - width_of(page, REGULAR, SIZE), 36, SIZE, GREY)
        self.canvas.doForm(_PAGE_COUNT)

    def _need(self, height: float) -> None:
        if self._y - height < BOTTOM:
            self.new_page()

    def _wrapped(self, cells: Sequence[Sequence[Paragraph]], widths: Sequence[float], size: float) -> list[list[Line]]:
        wrapped: list[list[Line]] = []
        for cell, width in zip(cells, widths, strict=True):
            wrapped.append([])
            for label, text in cell:
                lead, hang = (f"{label}{self._words('colon')} ", HANG) if label and text else (label, "")
                wrapped[-1] += wrap(lead, text, width - 2 * PADDING, size, hang)
        return wrapped

    def _row(
        self,
        cells: list[list[Line]],
        widths: Sequence[float],
        size: float,
        tint: Color | None = None,
        above: tuple[str, list[list[Line]]] | None = None,
    ) -> None:
        """A short row stays on one page. A long one goes on, under its first cell again.

        `above` is the table's title and head, which begin each further page.
        """
        first = cells[0][:1]
        while left := max(map(len, cells)):
            fitting = int((self._y - BOTTOM - 2 * PADDING) / (size * SPACING))
            if fitting >= min(left, KEPT_TOGETHER_LINES):
                self._band([lines[:fitting] for lines in cells], widths, size, tint)
                if left <= fitting:
                    return
                cells = [lines[fitting:] for lines in cells]
                cells[0] = cells[0] or [*first, Line("", self._words("continued"))]
            self.new_page()
            if above:
                self.note(f"{above[0][:120]} ({self._words('continued')})")
                self._y -= PADDING
                self._band(above[1], widths, size, BAND)

    def _band(self, cells: list[list[Line]], widths: Sequence[float], size: float, tint: Color | None) -> None:
        height, top = max(map(len, cells)) * size * SPACING + 2 * PADDING, self._y - PADDING
        if tint:
            self.canvas.setFillColor(tint)
            self.canvas.rect(MARGIN, self._y - height, WIDTH, height - 0.2, stroke=0, fill=1)
            self.canvas.setFillColor(BLACK)
        self._draw_columns(zip(cells, accumulate(widths, initial=MARGIN + PADDING), strict=False), top, size)
        self._y -= height
        self.canvas.line(MARGIN, self._y, MARGIN + WIDTH, self._y)

    def _draw(self, lines: Sequence[Line], x: float, top: float, size: float, colour: Color = BLACK) -> None:
        self.canvas.setFillColor(colour)
        self._draw_columns([(lines, x)], top, size)
        self.canvas.setFillColor(BLACK)

    def _draw_columns(self, columns: Iterable[tuple[Sequence[Line], float]], top: float, size: float) -> None:
        """Each column's lines and its left edge. They share one text object, since choosing a font is slow."""
        text, current = self.canvas.beginText(), None
        for lines, x in columns:
            text.setTextOrigin(x, top - size)
            for line in lines:
                stretches = runs(line.bold, BOLD) + runs(line.plain, REGULAR) or [(REGULAR, " ")]
                for number, (font, stretch) in enumerate(stretches, 1):
                    if font != current:
                        text.setFont(current := font, size, size * SPACING)
                    (text.textLine if number == len(stretches) else text.textOut)(stretch)
        self.canvas.drawText(text)
