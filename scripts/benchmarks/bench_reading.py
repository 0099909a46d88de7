"""How often the grader reads the answer that a reply gives, and how often another one.

The sets are the model-labelled replies in tests/grading/styles.jsonl and, with --outputs and --data, published
solutions with their marker taken away. docs/reference/measurements.md has the results.

The rules were tuned on the parts `tuning` and `held_out`, though on the latter only after it was first measured. Of
the part `fresh`, the solutions that people wrote for GSM8K have been measured but never looked at. Keep it so. The
model-labelled replies are few and by the author of the rules, so they flatter them.

Of GSM8K's solutions, only those count whose last line of working states the marked value.
"""

import argparse
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from steinerscale.grading import grade, grade_answer
from steinerscale.grading.prose import closing_brace

REFERENCES = {"choice": "A", "text": "x"}


def json_lines(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]


def part_of(index: int, every: int = 2) -> str:
    return "held_out" if index % every == every - 1 else "tuning"


def states(text: str, answer: str) -> bool:
    """Whether the last line has the value. Writers often mark one that they had not written, such as 5 for $5.01."""
    stated = re.findall(r"-?\d*\.?\d+", text.rpartition("\n")[2].replace(",", "").replace("$", ""))
    answer = answer.replace(",", "")
    return bool(re.fullmatch(r"-?\d+(\.\d+)?", answer)) and float(answer) in map(float, stated)


def without_answer_line(outputs: Path) -> Iterator[dict]:
    """OpenAI's GSM8K solutions, less their calculator notes and the closing `A: 18`, which is the label."""
    for index, row in enumerate(json_lines(outputs / "gsm8k_openai/example_model_solutions.jsonl")):
        for system in ("6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification"):
            text, marker, answer = row[system]["solution"].rpartition("\nA: ")
            text = re.sub(r"<<.*?>>", "", text)
            if marker and states(text, answer):
                case = {"response": text, "answer": answer, "question": row["question"], "part": part_of(index)}
                yield case | {"kind": "number", "group": "GSM8K, no A:"}


def without_hashes(data: Path) -> Iterator[dict]:
    """GSM8K's own solutions, which people wrote, less their calculator notes and the closing `#### 18`."""
    for row in json_lines(data / "gsm8k/test.jsonl"):
        text, _, answer = re.sub(r"<<.*?>>", "", row["answer"]).rpartition("\n#### ")
        if states(text, answer):
            case = {"response": text, "answer": answer, "question": row["question"], "part": "fresh"}
            yield case | {"kind": "number", "group": "GSM8K, no ####"}


def without_box(data: Path) -> Iterator[dict]:
    """MATH-500's worked solutions, with the box around the answer taken away."""
    for index, row in enumerate(json_lines(data / "math500/test.jsonl")):
        text = row["solution"]
        while (box := text.find("\\boxed{")) >= 0 and (end := closing_brace(text, box + 6, 1000)):
            text = text[:box] + text[box + 7 : end] + text[end + 1 :]
        case = {"response": text, "answer": row["answer"], "question": row["problem"], "part": part_of(index, 4)}
        yield case | {"kind": "math", "group": "MATH-500, no box"}


def outcome(case: dict) -> tuple[str, str | None]:
    item = REFERENCES.get(case["kind"], "1"), case.get("choices")
    question = case.get("question", "")
    read = grade(case["kind"], case["response"], *item, question=question).answer
    if read == grade_answer(case["kind"], case["answer"], *item, question=question).answer:
        return "agreed", read
    return "abstained" if read is None else "misread", read


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--outputs", type=Path, help="a folder that holds gsm8k_openai/")
    parser.add_argument("--data", type=Path, help="a folder that holds gsm8k/ and math500/")
    parser.add_argument("--part", choices=["tuning", "held_out", "fresh"], default="held_out")
    parser.add_argument("--show", action="store_true", help="print each reply that was not read as labelled")
    options = parser.parse_args()
    cases = json_lines(Path(__file__).parents[2] / "tests/grading/styles.jsonl")
    cases += without_answer_line(options.outputs) if options.outputs else []
    cases += [*without_hashes(options.data), *without_box(options.data)] if options.data else []
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for case in (case for case in cases if case["part"] == options.part):
        result, read = outcome(case)
        counts[case["group"]][result] += 1
        if options.show and result != "agreed":
            print(f"{case['group']}: {result} {case['answer']!r} as {read!r}: {case['response'][-170:]!r}")
    for group, count in counts.items():
        shares = "".join(f"{count[name] / count.total():>9.2%} {name}" for name in ("agreed", "abstained", "misread"))
        print(f"{group:<20}{count.total():>6,} replies{shares} ({count['misread']})")


if __name__ == "__main__":
    main()
