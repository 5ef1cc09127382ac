import runpy
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "scripts" / "bench_detection.py"


def test_the_tables_add_up_the_seeds_and_leave_blank_what_has_no_fraud(capsys):
    bench = runpy.run_path(str(SCRIPT))
    settings = {"review.enabled": False, "state.memory_mb": 8}

    def runs(attacks):
        scenario = bench["Scenario"]({"hours": 0.5, "rate": 1, "attacks": attacks}, settings)
        return [bench["run"]("market", scenario, seed) for seed in (1, 2)]

    day, clean = runs("crawler"), runs("none")
    bench["print_results"]("market", {"day": day, "month without fraud": clean})
    tables = capsys.readouterr().out
    assert "| day | live | 1.00 | 100.0% |" in tables
    assert "| `crawler` | 1.00 | 1.00 |" in tables
    innocent = clean[0].publishers.innocent + clean[1].publishers.innocent
    assert f"| month without fraud | live |  |  |  | 0 of {innocent:,} |" in tables
