"""Figures as PNG, and pages that hold them. No global Matplotlib state is touched, so threads may draw at once."""

import base64
import io
from functools import cache, lru_cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

# Okabe and Ito's colours, which colour-blind readers can tell apart, and five more for a run of every method.
COLOURS = "#0072b2 #d55e00 #009e73 #cc79a7 #e69f00 #56b4e9 #000000 #882255 #999933 #332288 #888888 #661100".split()  # noqa: SIM905
GREY = "#5f6b76"
_FONT = "DejaVu Sans"  # This font comes with Matplotlib.
_DOTS_PER_INCH = 130  # A figure may ask for more.


def tidy(panel: Axes) -> Axes:
    """The panel, with a faint grid and no frame above or to the right."""
    panel.spines[["top", "right"]].set_visible(False)
    panel.grid(alpha=0.25)
    panel.tick_params(labelsize=9)
    return panel


def short(text: str, most: int = 24) -> str:
    """The text in at most `most` characters, with its middle left out if need be."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def plain(text: Text) -> None:
    """Draw a user's words as they are: never as a formula, and as code points where no font here has them."""
    families = {character: _family(character) for character in text.get_text()}
    text.set_text("".join(c if families[c] else f"[U+{ord(c):04X}]" for c in text.get_text()))
    text.set_fontfamily(list(dict.fromkeys([_FONT, *filter(None, families.values())])))
    text.set_parse_math(False)
    text.set_usetex(False)


@lru_cache(4096)
def _family(character: str) -> str | None:
    if character.isascii():
        return _FONT
    upright = [f for f in fontManager.ttflist if f.style == "normal" and not f.name.startswith(("Last", ".Last"))]
    for font in sorted(upright, key=lambda f: (f.name != _FONT, f.weight != 400, "Sans" not in f.name, f.name)):
        try:
            if FT2Font(font.fname).get_char_index(ord(character)):
                return font.name
        except (OSError, RuntimeError):  # removed since Matplotlib listed it
            continue
    return None


def png(figure: Figure) -> bytes:
    """The figure as a PNG file."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=max(figure.dpi, _DOTS_PER_INCH), metadata={"Software": "earmark"})
    return buffer.getvalue()


def page(template: str, **values: object) -> str:
    """The page that a template makes of `values`, which are escaped."""
    return _templates().get_template(template).render(values)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("earmark.explain"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters["data_url"] = lambda image: "data:image/png;base64," + base64.b64encode(image).decode()
    templates.filters["percent"] = lambda share: f"{100 * share:.1f}\N{NO-BREAK SPACE}%"
    return templates
