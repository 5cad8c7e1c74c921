"""Takes the rounds of a row, and sets them out in Markdown."""

from dataclasses import dataclass
from statistics import median

from .measure import Figures, measure
from .rows import Row

WHOLE_HEADER = (
    "| Program | CPU time | Its range | Rate | 99th percentile | Otus's CPU time, µs | Sleeps: Otus, tokio |\n"
    "|---|---|---|---|---|---|---|"
)
SINGLE_HEADER = "| Workload | Otus's figure | Ratios |\n|---|---|---|"


@dataclass(frozen=True)
class Result:
    row: Row
    # Each contestant's figures, round by round.
    rounds: dict[str, list[Figures]]

    def has(self, figure: str) -> bool:
        return figure in self.rounds["Otus"][0]

    def median(self, figure: str, contestant: str = "Otus") -> float:
        return median(figures[figure] for figures in self.rounds[contestant])

    def ratios(self, figure: str, peer: str = "tokio") -> list[float]:
        """One for each round, above 1 where Otus did better."""
        ratios = [theirs[figure] / own[figure] for own, theirs in zip(self.rounds["Otus"], self.rounds[peer])]
        return [1 / ratio for ratio in ratios] if figure == "rate" else ratios


def compare(row: Row, rounds: int, seconds: float) -> Result:
    result = Result(row, {name: [] for name in row.commands})
    for number in range(rounds):
        for name in reversed(row.commands) if number % 2 else row.commands:
            result.rounds[name].append(measure(row, row.commands[name], seconds))
    return result


def whole_line(result: Result) -> str:
    cpu = result.ratios("cpu")
    is_scheduled = result.row.load is not None and result.row.load.pattern == "open"
    cells = [
        result.row.title,
        f"**{median(cpu):.2f}**",
        f"{min(cpu):.2f}–{max(cpu):.2f}",
        "" if is_scheduled else f"{median(result.ratios('rate')):.2f}",
        f"{median(result.ratios('p99')):.2f} ({result.median('p99'):,.0f} µs)" if result.has("p99") else "",
        f"{result.median('cpu'):.3g}",
        f"{result.median('sleeps'):.2f}, {result.median('sleeps', 'tokio'):.2f}" if result.has("sleeps") else "",
    ]
    return f"| {' | '.join(cells)} |"


def single_line(result: Result) -> str:
    figure, scale, unit = ("bytes", 1, "bytes") if result.has("bytes") else ("cpu", 1000, "ns")
    ratios = [f"{peer} {median(result.ratios(figure, peer)):.2f}" for peer in result.rounds if peer != "Otus"]
    return f"| {result.row.title} | {result.median(figure) * scale:,.0f} {unit} | {', '.join(ratios)} |"
