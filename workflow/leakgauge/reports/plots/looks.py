"""Colours that stay apart for colour-blind readers. An attack has the same one everywhere."""

import zlib

import seaborn as sns

from leakgauge.reports.plots.chart import Look

INK, GREY = "#222222", "#777777"
# Okabe and Ito's palette for attacks, and Paul Tol's for all else, so that the two never mix.
ATTACKS = {
    "least_squares": ("#0072B2", "o"),
    "lp_decoding": ("#009E73", "s"),
    "box_least_squares": ("#56B4E9", "D"),
    "box_lp_decoding": ("#CC79A7", "P"),
    "posterior": ("#D55E00", "o"),
}
OTHERS = ("#332288", "#44AA99", "#CC6677", "#999933", "#882255", "#117733", "#AA4499", "#88CCEE")
MARKERS = "osDP*hp<"
DASHES = ("-", (0, (5, 1.5)), (0, (2, 1)), (0, (5, 1, 1, 1)))

BEST = Look("#F0C93A", width=8, opacity=0.45, layer=2)
CEILING = Look(INK, width=1.2, layer=5)
VOID_CEILING = Look(GREY, (0, (4, 2)), width=1.3, layer=5)
UNDECIDED = Look("#999999", width=0, opacity=0.2, layer=1)
TARGET = Look(INK, (0, (1, 2)), width=1.1, layer=2)
MAJORITY = Look("#999999", (0, (6, 2, 1, 2)), width=1.1, layer=2)
IMPUTATION = Look("#8C510A", (0, (6, 2, 1, 2)), width=1.1, layer=2)
FAILED = Look("#B2182B", "none", "x", layer=7, marker_size=8)
ABOVE_RANGE = Look(INK, "none", "^", layer=5, marker_size=8)
BELOW_RANGE = Look(GREY, "none", "v", layer=5, marker_size=8)
GUESSABLE = Look(INK, "none", "o", layer=5, marker_size=11, hollow=True)


def attack_look(attack: str, variant: int = 0) -> Look:
    """`variant` tells apart the curves of one attack in one panel."""
    spare = OTHERS[zlib.crc32(attack.encode()) % len(OTHERS)], "p"
    colour, marker = ATTACKS.get(attack, spare)
    if variant:
        marker = MARKERS[variant % len(MARKERS)]
    return Look(colour, DASHES[variant % len(DASHES)], marker, layer=4)


def series_look(number: int, count: int) -> Look:
    colours = OTHERS if count <= len(OTHERS) else sns.color_palette("viridis", count).as_hex()
    return Look(colours[number], marker=MARKERS[number % len(MARKERS)], layer=4)
