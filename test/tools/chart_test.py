# RUN: %pytest %s
"""The chart shows the ratios that the page gives."""

from xml.etree import ElementTree

import chart

PAGE = """# Performance

## Products & sums

| Row | Ours | Ratio | Ratio, dynamic |
|---|--:|--:|--:|
| `wins` | 3.0 | 1.50 | 1.40 |
| loses | 2.0 | 0.75 | 0.70 |
| unmeasured | | | |
| far ahead | 1.0 | 6.36 | 6.00 |
| **mean** | | **1.93** | |

### An aside

| Row | Ratio |
|---|--:|
| left out | 1.10 |

## Memory

| Row | MB |
|---|--:|
| no ratio | 1.5 |
"""


def test_rows_with_a_ratio_are_read():
    ratios = [("wins", 1.5), ("loses", 0.75), ("far ahead", 6.36)]
    assert chart.read_panels(PAGE) == [chart.Panel("Products & sums", ratios)]


def test_each_is_a_bar_with_its_figure():
    picture = ElementTree.fromstring(chart.draw(chart.read_panels(PAGE)))
    bars = [path.get("fill") for path in picture.findall(".//{*}path[@fill]")]
    assert bars == [chart.FASTER, chart.SLOWER, chart.FASTER]
    assert {"Products & sums", "1.50", "0.75", "6.36"} <= set(picture.itertext())
