"""The axes that a plot is drawn on. Every text that may hold a user's goes through here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from dvalid.results.plots.lettering import Lettering, letter

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#999933", "#555555")
GREY = "0.45"
_SLANT: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
MOST_SHAPES = 2000
"""More points than this are drawn as one picture, which keeps a vector file small."""


@dataclass(frozen=True)
class Sheet:
    """Axes for one result, with the figure if it is ours to size and to style."""

    ax: Axes
    result: xr.Dataset
    figure: Figure | None = None
    for_browser: bool = False

    @classmethod
    def on(cls, figure: Figure, result: xr.Dataset, *, for_browser: bool = False) -> Self:
        """Return the sheet of a new figure."""
        figure.set_layout_engine("compressed")
        sheet = cls(figure.add_subplot(), result, figure, for_browser)
        sheet.ax.set_prop_cycle(color=COLORS)
        sheet.ax.spines[["top", "right"]].set_visible(False)
        sheet.resize(6.4, 4.0)
        return sheet

    def resize(self, width: float, height: float) -> None:
        """Give our own figure a size, in inches."""
        if self.figure:
            self.figure.set_size_inches(width, height)

    def color(self) -> Any:
        """Return the next colour of the axes, so that a second plot on them stands apart."""
        (line,) = self.ax.plot([], [])
        line.remove()
        return line.get_color()

    def panel(self, name: str) -> Axes:
        """Return low axes below these, with the same x. They take their room from these."""
        ax = self.ax
        label = f"{name} of {id(ax)}"
        for other in ax.figure.axes:
            if other.get_label() == label:
                return other
        if place := ax.get_subplotspec():
            parts = place.subgridspec(
                2, 1, height_ratios=(4, 1), hspace=0.04 if self.figure else 0.2
            )
            ax.set_subplotspec(parts[0])
            below = ax.figure.add_subplot(parts[1], sharex=ax)
        else:
            upper, lower = reversed(ax.get_position().splity(0.2))
            ax.set_position(upper)
            below = ax.figure.add_axes(lower.shrunk(1, 0.8).bounds, sharex=ax)
        below.set_label(label)
        ax.figure.sca(ax)
        if place:
            ax.figure.align_ylabels([ax, below])
        ax.tick_params(labelbottom=False)
        for side, spine in ax.spines.items():
            below.spines[side].set_visible(spine.get_visible())
        return below

    def key(self, image: Any, name: str, **style: Any) -> None:
        """Add a colour bar. On our own figure it is as tall as the axes, whatever their aspect."""
        bar = self.ax.inset_axes((1.04, 0, 0.04, 1)) if self.figure else None
        self.ax.figure.colorbar(image, bar, self.ax, label=name, **style)

    def titles(self, x: str, y: str, *notes: str) -> None:
        """Name the axes, and put above them the notes that a reader needs, one to a line."""
        for setter, text, room in ((self.ax.set_xlabel, x, 300), (self.ax.set_ylabel, y, 230)):
            lettering = self._letter([text], room)
            setter(lettering.texts[0], **lettering.style)
        partial = "Partial result" if self.result.attrs.get("partial") else ""
        lettering = self._letter(filter(None, (partial, *notes)), 370)
        style: dict[str, Any] = lettering.style | {"fontsize": "small", "color": "0.25"}
        self.ax.set_title("\n".join(lettering.texts), **style)

    def name_rows(self, names: Iterable[Any]) -> float:
        """Name the places 0, 1, … from the top down, and return the inches that this takes."""
        lettering = self._letter(names, 280 if self.figure else 140)
        n_rows = len(lettering.texts)
        self.ax.set_yticks(range(n_rows), lettering.texts, **lettering.style)
        self.ax.set_ylim(n_rows - 0.5, -0.5)
        return lettering.width / 72

    def name_columns(self, names: Iterable[Any]) -> float:
        """Name the places 0, 1, … from the left, and return the inches that this takes."""
        lettering = self._letter(names, 110)
        is_crowded = (lettering.width + 6) * len(lettering.texts) > 250
        slant = _SLANT if is_crowded else {}
        self.ax.set_xticks(range(len(lettering.texts)), lettering.texts, **lettering.style, **slant)
        return lettering.width / 100 if is_crowded else 0.2

    def legend(self, entries: Sequence[tuple[Any, str]], place: str = "best") -> None:
        """Add (artist, text) pairs to the legend. "beside" and "below" are outside our own axes."""
        earlier = self.ax.get_legend()
        if earlier:
            texts = (text.get_text() for text in earlier.get_texts())
            entries = [*zip(earlier.legend_handles, texts, strict=True), *entries]
        lettering = self._letter((text for _, text in entries), 300)
        where: dict[str, Any] = {"loc": "best" if place in ("beside", "below") else place}
        if place == "below" and self.figure:
            under = self.ax.transAxes + ScaledTranslation(0, -0.5, self.figure.dpi_scale_trans)
            where = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": under}
            where["ncols"] = 2
            self.figure.set_figheight(self.figure.get_figheight() + 0.3)
        if place == "beside" and self.figure:
            where = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
            self.figure.set_figwidth(5.8 + lettering.width / 86)
        # Matplotlib would drop a label that starts with an underscore, so the texts come later.
        handles, blanks = [artist for artist, _ in entries], ["?"] * len(entries)
        legend = self.ax.legend(handles, blanks, fontsize="small", edgecolor="none", **where)
        for artist, text in zip(legend.get_texts(), lettering.texts, strict=True):
            artist.set(text=text, **lettering.style)

    def _letter(self, texts: Iterable[Any], room: float) -> Lettering:
        return letter(texts, room, for_browser=self.for_browser)
