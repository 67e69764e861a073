"""The cost of a call against the size of the store, as SVG: a panel for each tool, both axes logarithmic."""

from math import ceil, floor, log10

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = {
    "memseal": "#0072b2",
    "release 1": "#56b4e9",
    "plain": "#777777",
    "server-memory": "#d55e00",
    "inspeximus": "#009e73",
}
PANEL, LEFT, WIDTH, TOP, HEIGHT = 410, 70, 300, 40, 260


def plot(costs):
    tools = list(dict.fromkeys(tool for tool, _, _ in costs))
    parts = [part for number, tool in enumerate(tools) for part in _panel(costs, tool, LEFT + number * PANEL)]
    for number, (name, colour) in enumerate(COLOURS.items()):
        x = LEFT + number * 140
        parts += [f'<circle cx="{x}" cy="366" r="5" fill="{colour}"/>', _text(x + 10, 370, name, "start")]
    size = f'width="{PANEL * len(tools)}" height="385"'
    return "\n".join(
        (
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">',
            "<title>Median time of a call over MCP, against the number of memories</title>",
            f'<rect {size} fill="white"/>',
            *parts,
            "</svg>\n",
        )
    )


def _panel(costs, tool, left):
    sizes = sorted({size for _, _, size in costs})
    low, high = floor(log10(min(costs.values()))), ceil(log10(max(costs.values())))

    def x(size):
        return round(left + WIDTH * log10(size / sizes[0]) / (log10(sizes[-1] / sizes[0]) or 1))

    def y(seconds):
        return round(TOP + HEIGHT * (high - log10(seconds)) / (high - low))

    yield _text(left + WIDTH // 2, 22, f"{tool}, median over MCP")
    yield _text(left + WIDTH // 2, TOP + HEIGHT + 40, "memories")
    for seconds in (10.0**power for power in range(low, high + 1)):
        yield f'<path d="M{left} {y(seconds)}h{WIDTH}" stroke="#dddddd"/>'
        yield _text(
            left - 10, y(seconds) + 4, f"{seconds:g} s" if seconds >= 1 else f"{seconds * 1000:g} ms", "end"
        )
    for size in sizes:
        yield _text(x(size), TOP + HEIGHT + 20, f"{size:,}")
    for name, colour in COLOURS.items():
        points = [(x(size), y(costs[tool, name, size])) for size in sizes if (tool, name, size) in costs]
        line = " ".join(f"{across},{down}" for across, down in points)
        yield f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>'
        yield from (f'<circle cx="{across}" cy="{down}" r="3.5" fill="{colour}"/>' for across, down in points)


def _text(x, y, words, anchor="middle"):
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{words}</text>'
