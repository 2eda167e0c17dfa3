"""usage: page.py EXPRESSION <PAGE

Fails unless the expression is true. Its functions read the page as HTML, XML or CSV.
"""
import csv
import html.parser
import io
import os
import sys
import xml.etree.ElementTree


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.elements = []
        self.text = ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


def first_line(page):
    points = next(attrs["points"] for tag, attrs in page.elements if tag == "polyline")
    return [[float(number) for number in point.split(",")] for point in points.split()]


def main(expression):
    source = sys.stdin.buffer.read().decode("utf-8")
    names = {
        "env": os.environ,
        "text": lambda: Page(source).text,
        "tags": lambda: [tag for tag, _ in Page(source).elements],
        "classes": lambda: [attrs.get("class") for _, attrs in Page(source).elements],
        "points": lambda: first_line(Page(source)),
        "xml": lambda: xml.etree.ElementTree.fromstring(source),
        "csv": lambda: list(csv.reader(io.StringIO(source))),
    }
    if not eval(f"({expression})", names):
        sys.exit(f"not true: {expression}\n{source[:4000]}")


main(*sys.argv[1:])
