from concurrent.futures import ThreadPoolExecutor

import pytest

from steinerscale.grading import grade, grade_answer

# Each row is one answer in several forms, and differs from every other row.
FORMS = [
    ["0", "-0", "0.0", "\\sin\\pi", "\\sqrt{2}^2 - 2", "x - x", "\\ln 1", "e^{i\\pi}+1"],
    ["1", "\\sin^2 x + \\cos^2 x", "\\tan 45^\\circ", "0.\\overline{9}", "\\log 10", "i^4"],
    ["1/2", "0.5", ".50", "\\frac12", "\\frac 1 2", "\\tfrac{2}{4}", "½", "2^{-1}", "2^-1", "\\sin 30°", "sin(pi/6)"],
    ["1/3", "0.\\overline{3}", "\\frac{1}{3} \\approx 0.33", "\\frac{2}{6} = \\frac{1}{3}", "1/3 (about 0.33)"],
    ["0.333"], ["0.3333333333333333333333333"],
    ["-2", "−2", "\\sqrt[3]{-8}", "x = -2", "$x=-2$", "-2 = x", "\\{-2\\}", "(-2)"],
    ["6", "3!", "\\binom{4}{2}", "2 \\cdot 3", "2×3", "|-6|", "\\lfloor 6.5 \\rfloor", "\\log_2 64", "2(3)"],
    ["2 3"], ["23"],
    ["2, 3", "3,2", "2 and 3", "x = 2 or x = 3", "x_1 = 3, x_2 = 2", "$2$ and $3$", "\\{2,3\\}", "{3, 2}",
     "2 \\text{ or } 3", "\\boxed{2}, \\boxed{3}", "x = 2, 3"],
    ["(2,3)", "\\left( 2, 3 \\right)", "x = 2, y = 3", "y = 3, x = 2", "(x, y) = (2, 3)", "2 < x < 3", "3 > t > 2",
     "\\begin{pmatrix} 2 \\\\ 3 \\end{pmatrix}", "\\langle 2, 3 \\rangle"],
    ["(3,2)"], ["[2,3]", "x \\in [2, 3]", "2 \\le x \\leq 3", "2 <= x <= 3"], ["(2,3]"], ["[2,3)"], ["2:3"], ["2/3"],
    ["(2,300)", "(2, 300)"],
    ["2300", "2,300", "2{,}300", "\\$2,\\!300", "2\\,300", "2.3e3", "2.3 \\times 10^3", "2.3 thousand"],
    ["(5,\\infty)", "x > 5", "5 < x", "(5, ∞)", "(5, inf)", "(5, +\\infty)"], ["[5,\\infty)", "x \\ge 5"],
    ["(-\\infty,2) \\cup (3,\\infty)", "(3,\\infty)\\cup(-\\infty,2)", "x < 2 or x > 3", "(-inf, 2) U (3, inf)"],
    ["13/4", "3\\frac{1}{4}", "3 1/4", "3¼", "3.25"], ["-13/4", "-3\\frac14"], ["3/4", "3 \\cdot \\frac14"],
    ["1024", "2^10", "2**10", "2^{10}", "2¹⁰"], ["512", "2^3^2"], ["-4", "-2^2"], ["4", "(-2)^2"],
    ["2\\sqrt{3}", "\\sqrt{12}", "\\sqrt12", "2 sqrt 3", "2sqrt(3)", "√12", "\\frac{6}{\\sqrt3}", "12^{1/2}",
     "12^(0.5)"],
    ["3.4641"], ["-2\\sqrt3"], ["1+\\sqrt{2}", "\\sqrt{3+2\\sqrt{2}}", "\\frac{1}{\\sqrt2-1}"],
    ["1 \\pm \\sqrt{2}", "1-\\sqrt2, 1+\\sqrt2", "x = 1 ± √2"],
    ["\\frac{\\pi}{2}", "pi/2", "π/2", "0.5\\pi", "\\frac12\\pi", "1/2 pi", "\\arcsin 1", "\\sin^{-1}(1)",
     "\\pi/2 radians"],
    ["10^{40}+\\sqrt2"], ["10^{40}+\\sqrt3"], ["10^{40}"], ["10^{40}+1"], ["1+e^{-1000}"], ["2^{100000}"],
    ["2^{100000}+1"],
    ["3/8", "3/8 (0.375)", "0.375 (3/8)"], ["1/7", "\\frac17 = 0.143", "p = 2/14 = 0.1429"],
    ["1000, 2000", "1,000, 2,000"],
    ["35", "5 x 7 = 35", "35 (5 \\times 7)", "35 - five sevens"], ["3 - |x|", "3 - abs(x)"], ["3 - xyz"],
    ["3", "cbrt(27)"],
    ["\\pi^{-100}"], ["\\ln 2"], ["\\log 2"], ["e"], ["E"], ["i", "\\sqrt{-1}"], ["I"],
    ["2i", "(1+i)^2"], ["-2i"], ["1+2i", "2i+1", "\\frac{5}{1-2i}"],
    ["x", "\\frac{2x}{2}"], ["X"], ["y"], ["|x|", "\\sqrt{x^2}"], ["\\lfloor x/10 \\rfloor"], ["x_1"], ["x_2"],
    ["x^2+2x+1", "(x+1)^2", "x² + 2x + 1", "1+x(x+2)", "f(x) = x**2 + 2*x + 1"], ["t^2+2t+1"], ["x^2+2x-1"],
    ["xy", "yx", "x \\cdot y"], ["p-q", "-q+p"], ["q-p"], ["\\cot x", "\\frac{\\cos x}{\\sin x}", "1/tan(x)"],
    ["\\sin 2\\theta", "2\\sin\\theta\\cos\\theta"], ["n!", "n(n-1)!"],
    ["y = 2x + 3", "y=3+2x", "2x - y + 3 = 0", "2x+3"], ["y = 2x - 3"],
    ["5x - 7y + 11z + 4 = 0", "-5x+7y-11z=4", "10x - 14y + 22z = -8"], ["5x - 7y + 11z - 4 = 0"], ["5x-7y+11z+4"],
    ["x^2+y^2=1", "y^2 = 1 - x^2"], ["x^2+y^2=4"], ["x^2 - 5 = 0"], ["x^3 - 5 = 0"],
    ["\\{x \\mid x^3 - 8 = 0\\}"], ["\\{x \\mid x^3 - 9 = 0\\}"], ["\\text{roots of } x^3 - 7 = 0"],
    ["\\begin{pmatrix} 1 & 2 \\\\ 3 & 4 \\end{pmatrix}", "\\begin{bmatrix}1&2\\\\3&8/2\\end{bmatrix}", "[[1,2],[3,4]]"],
    ["\\begin{pmatrix} 1 & 3 \\\\ 2 & 4 \\end{pmatrix}"], ["(1,2,3,4)"],
    ["52_8", "52_{8}", "52₈", "52 (base 8)", "52_{\\text{8}}"], ["52", "52_{10}"], ["42"], ["52_9"],
    ["15", "15\\mbox{ cm}^2", "15 cm^2", "15 square units", "15^\\circ", "15 degrees", "15\\%", "\\$15.00",
     "15 \\text{ m}",
     "15th", "15 because 3 * 5 = 15", "There are 15 ways.", "The area is $15$ square units.",
     "Each child gets 15 sweets",
     "Area = 15", "\\angle ABC = 15^\\circ", "3 \\cdot 5 = 15", "**15**", "15. It is 3 times 5.", "m + n = 7 + 8 = 15"],
    ["15m"],
    ["15\\pi", "The area is 15\\pi.", "15 pi square units", "$15\\pi$ is the area", "15\\pi, which is about 47"],
    ["\\text{east}", "East", "\\textbf{east}", "The direction is east."], ["seat"], ["no"], ["on"],
    ["\\text{(C)}", "C", "(C)", "\\textbf{(C)}\\ 12"], ["\\emptyset", "no solution", "\\text{No solutions}"],
    ["4:30 \\text{ p.m.}"], ["4:30 \\text{ a.m.}"], ["\\infty", "infinity"], ["-\\infty"], ["1/0"], ["2/0"],
]  # fmt: skip


@pytest.mark.parametrize("forms", FORMS, ids=[forms[0] for forms in FORMS])
def test_forms_of_one_answer_share_a_key(read, forms):
    keys = {form: read("math", f"FINAL: {form}") for form in forms}
    assert keys[forms[0]] is not None
    assert keys == dict.fromkeys(forms, keys[forms[0]])
    assert all(grade("math", f"So $\\boxed{{{forms[0]}}}$.", form).correct for form in forms)


def test_different_answers_never_share_a_key():
    seen = {}
    for first, *_ in FORMS:
        assert seen.setdefault(grade_answer("math", first, "1").answer, first) == first


@pytest.mark.parametrize(
    ("response", "key"),
    [
        ("FINAL: 0.375", "3/8"),
        ("FINAL: 4i + 3", "3+4i"),
        ("FINAL: 3\\sqrt7", "√63"),
        ("FINAL: \\frac{10\\pi}{4}", "5π/2"),
        ("FINAL: x \\le 5", "(-∞, 5]"),
        ("The roots are $\\boxed{2}$ and $\\boxed{1}$.", "{1, 2}"),
        ("FINAL:\n\\[\n\\begin{pmatrix}\n1 \\\\\n2\n\\end{pmatrix}\n\\]\nBy projection.", "(1, 2)"),
        ("The final answer is $\\frac{1}{2}$. I hope it is correct.", "1/2"),
        ("$\\frac{1}{2}$", "1/2"),
        ("#### Solution\nWe factor the quadratic.", None),
        ("We factor the quadratic and find 2 roots", None),
        ("The answer is found by factoring the quadratic.", None),
        ("FINAL: \\frac{5}{", None),
        ("FINAL: either 2 or 3", None),
        *((f"FINAL: {words}", None) for words in ("5 (or 6)", "2 thirds", "3 out of 4", "25% of 80", "5 below zero")),
        ("FINAL: I cannot solve this", None),
        ("FINAL: <answer>", None),
        ("FINAL: $$", None),
        ("FINAL: Let us first expand the product", None),
    ],
)
def test_reply(read, response, key):
    assert read("math", response) == key


HUGE = ["9^{9^{9^{9}}}", "9^9^9^9", "(10^{9})!", "1000!!!", "\\binom{10^{100}}{10^{50}}", "e^{e^{e^{e^{e}}}}"]
HUGE += ["\\sin(10^{3000})", "\\lfloor \\pi^{10^{6}} \\rfloor", "x^{x^{x^{x}}}", "1e999^{999}", "\\sqrt[10^{-99}]{2}"]
HUGE += ["(" * 200 + "1+1" + ")" * 200, "\\frac{1}{" * 80 + "2" + "}" * 80, "1 \\pm " * 100 + "1", "|x" * 200]


def test_huge_expressions_are_keyed_by_spelling_in_any_thread():
    with ThreadPoolExecutor(4) as threads:
        grades = list(threads.map(lambda answer: grade_answer("math", answer, "49"), HUGE))
    assert len({graded.answer for graded in grades} - {None}) == len(HUGE)
    assert not any(graded.correct for graded in grades)
