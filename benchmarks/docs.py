"""Copy the saved tables into docs/benchmarks.md and the README."""

import json
import re
from pathlib import Path

RESULTS = Path(__file__).with_name("results")
PAGES = [RESULTS.parents[1] / name for name in ("docs/benchmarks.md", "README.md")]
# The data sets that the README shows, and what it calls them.
HEADLINE = {
    "signs": "Road signs",
    "cameras": "Frames of one camera trap",
    "leaves": "Leaves of 176 species",
    "lesions": "Skin lesions",
    "sites": "20 species at camera sites that it never saw",
}


def saved(name):
    return json.loads((RESULTS / f"{name}.json").read_text(encoding="utf-8"))


def markdown(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def headline():
    """Return the README's table: whole percents, since the margins are wider than that."""
    result, rows = saved("default-model"), []
    for cells in (dict(zip(result["header"], row, strict=True)) for row in result["rows"]):
        if title := HEADLINE.get(cells["Data"]):
            own, rival = (float(cells[k].split()[0]) for k in ("tailwise", "Logistic regression"))
            score = " ± ".join(filter(None, [f"{own:.0f}%", cells["Margin"]]))
            rows.append((own, [title, score, f"{rival:.0f}%"]))
    header = ["Images", "tailwise", "Logistic regression"]
    return markdown(header, [row for _, row in sorted(rows, reverse=True)])


def filled(page):
    def table(match):
        result = saved(match[1])
        source = f"`{result['command']}` on {result['hardware']}."
        lines = markdown(result["header"], result["rows"])
        return f"<!-- table: {match[1]} -->\n{lines}\n\n{source}\n<!-- end -->"

    page = re.sub(r"<!-- table: (\S+) -->.*?<!-- end -->", table, page, flags=re.DOTALL)
    summary = f"<!-- headline -->\n{headline()}\n<!-- end -->"
    return re.sub(r"<!-- headline -->.*?<!-- end -->", summary, page, flags=re.DOTALL)


def main():
    for page in PAGES:
        page.write_text(filled(page.read_text(encoding="utf-8")), encoding="utf-8")
