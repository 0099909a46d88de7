"""Replies that hold more than one candidate: the answer must win, or nothing."""

import pytest

from steinerscale.grading import grade

PLANETS = ["Mercury", "Venus", "Mars", "Jupiter"]
WINTER = ["By moving to deeper water", "By storing fat under the skin", "It does not feel the cold", "By sleeping"]

NUMBERS = {
    # Asides
    "February has 29 days in a leap year. In a common year, February has 28.": None,
    "In a leap year, February has **29 days**.\n\nIt has 28 days in other years.": "29",
    "A spider has 8 legs. By contrast, an insect has 6.": "8",
    "A spider has 8 legs. For comparison, an ant has **6**.": "8",
    "There are 1,440 minutes in a day. This comes from the 24 hours of a day.": "1440",
    "Water boils at 100 degrees. On a high mountain it boils at 70 degrees.": None,
    "A piano has **88** keys. Older ones had 85.": "88",
    "A piano has **88** keys. There are 52 white keys and 36 black keys.": "88",
    "A football team has 11 players. A rugby team has 15 players.": None,
    "A cube has 12 edges. It also has 6 faces.": None,
    "Tom starts with 5 apples. On a good day he ends up with 12.": None,
    "She has 3 boxes. These hold 36 eggs.": None,
    "A triangle has **3** sides. Its angles add up to 180 degrees.": "3",
    "A dozen is 12. A baker's dozen, however, is 13.": None,
    "A marathon is 42 km long. The distance was fixed in 1908.": None,
    "A day has 24 hours. In a week, there are 168 hours.": None,
    "12 * 7 = 84\nSo he bakes 84 rolls.\nHis oven is 3 years old.": None,
    "By contrast, a pentagon has 5 sides.": "5",
    "In a leap year, February has 29 days.": "29",
    "Tom has 3 apples. He buys 4 more. He has 7 apples.": "7",
    "One tray holds **12** rolls. There are 7 trays. He bakes 84 rolls.": "84",
    "She earns $15 an hour. In a day, she earns 15 * 7 = $105.": "105",
    "A box holds 9 pens. In all, she has 40 pens.": "40",
    "The answer is 12. Note that if the tax were included, the answer is 13.": "12",
    "The answer is 12. If you meant per week, the answer is 84.": "12",
    "The answer is 12. Wait, if there were 5 boxes, the answer is 13.": "13",
    "If there were 5 boxes, the answer is 13.": "13",
    # Prose that breaks off
    "So the first two shelves hold 72 jars. The last one has room for": None,
    "So each van carries 40 boxes. There are three vans, so together they carry": None,
    "So one pen costs $3. Multiplying this by the number of pupils": None,
    "So one pen costs $3. Then...": None,
    "So she has 72 jars so far.": "72",
    "The count so far is 72.": None,
    "So she has 72 jars": "72",
    "So she has 72 jars. Hope this helps": "72",
    "So she has 72 jars.\n\nDone": "72",
    # Pleasantries
    "The picture did not load. Good luck with all 20 questions!": None,
    "I cannot open the file. Chapter 4 covers this.": None,
    "I am unable to solve this. The library opens at 9.": None,
    "That needs the price list. Have a great 2025!": None,
    "Could you share the figures? Then we can finish in 2 steps.": None,
    "You can do this in under 5 minutes!": None,
    "So she has 72 jars. Good luck with exercise 8!": "72",
    "She has 72 jars. If you need more, ask me any of 7 days a week.": "72",
    # A box, and a later answer
    "Each row has \\boxed{9}.\n\n**Final Answer:** 36": "36",
    "Each row has \\boxed{9}.\nAnswer: She has 36 seats.": "36",
    "Each row has \\boxed{9}. There are four rows, so the answer is 36.": "36",
    "Each row has \\boxed{9}.\n### Final Answer\n36": "36",
    "#### 9\nOops, that is one row.\nThe answer is 36.": "36",
    "It is \\boxed{12}. I forgot the two lids. So there are 14 parts.": "14",
    "FINAL: 12\nWait, I forgot the lids. Final answer: 14": "14",
    "FINAL: 12\nActually, there are two lids too: \\boxed{14}": "14",
    "\\boxed{12}\nFinal answer: 12 or 14": None,
    "\\boxed{12}\nWait. Final answer: I cannot tell.": None,
    "\\boxed{12}\nFinal answer: see above": "12",
    "\\boxed{12}\nAnswer: 3 boxes of 4 make 12": "12",
    "\\boxed{12}\nAnswer: 3 red ones and 9 blue ones": "12",
    "\\boxed{12}\nAgent 2's final answer: 14": "12",
    "\\boxed{12}\nIf lids counted, the correct answer would be 14.": "12",
    "\\boxed{12}\nWhat is 7 + 7?\nAnswer: 14": "12",
    "\\boxed{12}. Wait, let me check that. So each box has 4.": "12",
    "Answer: 9\nWith all four rows, \\boxed{36}": "36",
    "FINAL: 12\nAgent 2 made a mistake, so the answer is 14 for them.": "12",
    # A correction without a marker of its own
    "FINAL: 12. Wait, 14": "14",
    "FINAL: 12\nNo, -14.": "-14",
    "FINAL: 12 eggs, sorry, it's 14.": "14",
    "\\boxed{12}. Actually, the answer is $14": "14",
    "FINAL: 12. Wait, 14. Or was it?": None,
    "FINAL: 12\nWait, 1 second.": None,
    "FINAL: 12. Wait, 14.\nFINAL: 12": "12",
    "FINAL: 12. Wait, 3 * 4 = 12": "12",
    "FINAL: 12. Wait, one moment.": "12",
    "FINAL: 12. There are 3 boxes. Actually, 4.": "12",
    "FINAL: 12, no remainder": "12",
    "FINAL: 3 (actually 2.67)": "3",
    # Two cases
    "FINAL: 5 (with 1 lid) or 7 (with 3 lids)": None,
    "FINAL: 5 parts (without the lid), or 6 parts (with it)": None,
    "FINAL: 5 if the lid counts, or 6 if it does not": None,
    "FINAL: 5 if the lid counts, otherwise 6": None,
    "FINAL: 5 if the lid counts; 6 if it does not": None,
    "FINAL: 5 (if the lid counts), 6 (if not)": None,
    "The answer is 5 (if the lid counts) or 6.": None,
    "\\boxed{5} (if the lid counts) or \\boxed{6} (if not)": None,
    "So there are 5 (if the lid counts) or 6 (if not).": None,
    '{"answer": "5 (if the lid counts) or 6"}': None,
    "FINAL: 5 [if the lid counts] or 6 [if not]": None,
    "FINAL: 5 (if the lid counts)": "5",
    "FINAL: 5 (with or without the lid)": "5",
    "FINAL: 0.5 (as a decimal) or 1/2 (as a fraction)": "0.5",
    "FINAL: 42 (six sevens), 7 to a tray": "42",
    "FINAL: 42 if we count all trays, 7 buns each": "42",
    # A further turn
    "FINAL: 8\nUSER: And 3 times 5?\nASSISTANT: FINAL: 15": "8",
    "The answer is 8.\nUSER: And 3 times 5?\nASSISTANT: FINAL: 15": "8",
    "So there are 8.\n\nHUMAN: And one more?\n\nAI: The answer is 9.": "8",
    "The answer is 8.\nuser\nAnd 3 times 5?\nassistant\nThe answer is 15.": "8",
    "The answer is 8.\n\n### USER:\nIs the answer 15? The answer is 15.": "8",
    "The answer is 8.\n\nQUESTION: What is 3 times 5?\nANSWER: 15": "8",
    "I cannot tell.\nUSER: What is 3 times 5?\nASSISTANT: The answer is 15.": None,
    "USER: What is 3 times 5?\nASSISTANT: The answer is 15.": "15",
    "The counts are:\nHuman: 46\nDog: 78\nThe answer is 32.": "32",
    # Tags
    "Add 4 and 9.\n<Answer>13</Answer>": "13",
    "Add 4 and 9.\n<final answer>13</final answer>": "13",
    "Add 4 and 9.\n<final-answer>\n13 seats\n</final-answer>\nIt took 2 steps.": "13",
    "Add 4 and 9. <ans>13</ans> That is 2 steps.": "13",
    "Add 4 and 9.\n[ANSWER]13[/ANSWER]": "13",
    "Add 4 and 9.\n<solution>13</solution>": "13",
    "<result>4</result>\nAdding 9 gives \\boxed{13}.": "13",
    "<solution>\nAdd 4 and 9.\nSo there are 13 seats.\n</solution>": "13",
    "<answer>\nThere are 13 seats.\n</answer>": "13",
    "FINAL: <final_answer>13</final_answer>": "13",
    "<answer>13 or 14</answer>": None,
    "Put it in <final_answer></final_answer> tags.": None,
    "First <|begin_of_box|>4<|end_of_box|>, then <|begin_of_box|>13<|end_of_box|> in 2 steps.": "13",
    "There are 4 rows and <|begin_of_box|>1": None,
}
OTHERS = [
    ("estimate", "Answer: About 120 beads, given a 5 mm bead and a 60 cm string.", "1.2e2"),
    ("estimate", "Answer: Assuming 5 mm beads, it takes 120.", "1.2e2"),
    ("estimate", "Answer: A 2 litre jar holds about 900 beans.", "9e2"),
    ("estimate", "Answer: 3 buses carry roughly 150 people.", "1.5e2"),
    ("estimate", "So it takes about 120 beads, assuming a 5mm bead.", "1.2e2"),
    ("estimate", "I calculated that the pile would be about:\n\n40 metres\n\nhigh.", "4e1"),
    ("estimate", "I would put the number at about:\n\n3,000\n\nin total.", "3e3"),
    ("estimate", "Answer: about 100 by day and about 900 by night", None),
    ("estimate", "I estimate 900 apples a tree. The orchard has about", None),
    ("math", "\\boxed{2\\sqrt2}\nAnswer: approximately 2.83", "√8"),
    ("math", "\\boxed{5}\nFinal answer: five", "5"),
    ("math", "The radius is \\boxed{2}.\nFinal answer: $4\\pi$", "4π"),
    ("math", "Answer: $\\frac12$ (if order counts) or $\\frac13$ (if not)", None),
    ("math", "Answer: 5 if the lid counts, otherwise 6", None),
    ("math", "FINAL: (1, 2) or (3, 4)", "{(1, 2), (3, 4)}"),
    ("math", "The area is <|begin_of_box|>\\frac{1}{2}<|end_of_box|>, as $r = 3$.", "1/2"),
    ("text", "\\boxed{Lyon}\nFinal answer: Paris", "paris"),
    ("text", "\\boxed{Paris}\nAnswer: The capital is Paris.", "paris"),
    ("text", "Answer: Bern (by law) or Zurich (by size)", None),
    ("text", "<final_answer>the Danube</final_answer>", "danube"),
    ("text", "It is <|begin_of_box|>Lima<|end_of_box|>, on the coast.", "lima"),
    ("text", "The capital is **Lima**. By contrast, **Cusco** is inland.", "lima"),
]
CHOICES = {
    # A letter in a formula
    "\\boxed{A \\cap B}\nAnswer: D": "D",
    "Recall \\boxed{B \\le 2}.": None,
    "Recall \\boxed{C_v} and \\boxed{A^2 + 1}.": None,
    "Recall \\boxed{D = 4}.": None,
    "Recall \\boxed{A - B}.": None,
    "Not **(A)**, which is grey. Mars is red (C).": "C",
    "Recall \\boxed{C(n, 2)}.": None,
    "\\boxed{C = \\text{Mars}}": "C",
    "\\boxed{\\text{C} \\quad \\text{Mars}}": "C",
    "\\boxed{C}\nAnswer: Mars": "C",
    # Rejected options
    "Venus (B) is the hottest.\n\nWhy not the others:\n* **(A)** is airless.\n* **(C)** is far out.": "B",
    "It must have clouds.\n\nEliminated:\n- **(D)** is a gas giant.": None,
    "It must have clouds.\n- **(A)** is airless.\n- **(C)** is far out.": None,
    "It must have clouds.\n- (A) is airless.\n- **(D)** has no surface.\n- (C) is far out.": None,
    "So (B) is the hottest. Option **D** is a gas giant.": "B",
    "The hottest is (B). **Jupiter (D)** is a gas giant.": "B",
    "Mercury (A) is closest to the Sun. Venus (B) keeps its heat.": None,
    "A) Mercury is airless.\n**B) Venus** traps the heat.\nC) Mars is cold.": "B",
    "A) Mercury: incorrect.\nB) Venus: it has clouds. This is correct.\nC) Mars: incorrect.": "B",
    "A) Mercury is airless.\n\nB) Venus has clouds.\n\nC) Mars is cold.\n\nD) Jupiter is gas.": None,
    "(A) Mercury is airless.\n(B) Venus has clouds.\n(C) Mars is cold.\n\n(B) The cloudy one": "B",
    "A) Mercury is airless.\nB) Venus has clouds.\nC) Mars is cold.\n\n(B)": "B",
    "It has clouds.\n\n(B) Venus\n\nThe other options don't fit:\nA) Mercury is airless.\nC) Mars is cold.": "B",
    "Answer: (B) (by surface heat) or (D) (by core heat)": None,
    "Answer: B if the surface is meant, otherwise D": None,
    "Answer: B (by surface heat)": "B",
    # The placeholder of "in the form (X)"
    "A) Mercury is airless.\n\nB) Venus has clouds.\n\n(X) B": "B",
    "Clouds trap heat.\n\n(X) (B) is the correct answer since it has no way to cool.": "B",
    "(X) B) Venus.\n\nExplanation: clouds trap heat.": "B",
    "Clouds trap heat.\n\n**(X): B**": "B",
    "Clouds trap heat. (X) B": "B",
    "Clouds trap heat.\nX) B": "B",
    "Clouds trap heat.\n(X = B)": "B",
    "The answer is (X) B.": "B",
    "So option B is correct.\n\n(X)": "B",
    "Clouds trap heat.\n\n(X)": None,
    "Clouds trap heat.\n\n(X) A planet with clouds": None,
    "Clouds trap heat.\n\n(X) B or C": None,
    "So B looks likely. Option C says that the": None,
}
REWORDED = {
    "Seals have blubber.\n\n(B) Storing fat": "B",
    "Seals have blubber.\n\nB. They lay down blubber.": "B",
    "Seals have blubber.\n\n**B) storing fat**": "B",
    "Seals have blubber.\n\nOption B: blubber keeps them warm": "B",
    "Seals have blubber. (B) Storing fat.": "B",
    "Seals have thick skin.\n\n(C) It does not feel cold.": "C",
    "(B) Storing fat.\n\nSeals stay near the surface to breathe.": "B",
    "Seals have blubber.\n\n(B) Storing fat. This keeps the heat in.": "B",
    "Seals have blubber.\n\n(A) is not possible, as they must breathe.": None,
    "Seals have blubber.\n\n(A) Diving would not help.": None,
    "Seals have blubber.\n\n(D) has it the wrong way round.": None,
    "Seals have blubber.\n\n(A) Diving, or (B) storing fat": None,
    "So the best is (B).\n\n(D) Sleeping helps bears.": None,
}


@pytest.mark.parametrize(("reply", "answer"), NUMBERS.items())
def test_number(read, reply, answer):
    assert read("number", reply) == answer


@pytest.mark.parametrize(("kind", "reply", "answer"), OTHERS)
def test_other_kinds(read, kind, reply, answer):
    assert read(kind, reply) == answer


@pytest.mark.parametrize(("reply", "answer"), CHOICES.items())
def test_choice(read, reply, answer):
    assert read("choice", reply, choices=PLANETS) == answer


@pytest.mark.parametrize(("reply", "answer"), REWORDED.items())
def test_a_label_with_its_option_in_other_words(read, reply, answer):
    assert read("choice", reply, choices=WINTER) == answer


def test_a_box_stands_in_for_an_answer_that_was_cut_unless_it_was_retracted():
    assert grade("number", "So \\boxed{12}.\nFinal answer: 1", "12", truncated=True).correct
    assert grade("number", "So \\boxed{12}. Wait.\nFinal answer: 1", "12", truncated=True).answer is None


@pytest.mark.parametrize(
    ("kind", "response", "expected"),
    [
        ("choice", "FINAL: B. Wait, D", "D"),
        ("choice", "FINAL: B\nWait, no, D.", "D"),
        ("choice", "The answer is **B**. Sorry, D", "D"),
        ("choice", "FINAL: B. Wait, D because it floats.", None),
        ("choice", "FINAL: B. Wait, D is wrong.", "B"),
        ("choice", "FINAL: B. Wait, I should check.", "B"),
        ("math", "FINAL: \\frac12. Wait, \\frac13", "1/3"),
        ("math", "FINAL: 12. Wait, checking", "12"),
        ("text", "FINAL: Paris\nWait, checking", "paris"),
    ],
)
def test_a_correction_replaces_the_answer_before_it(read, kind, response, expected):
    assert read(kind, response) == expected


def test_a_correction_that_was_cut_off_leaves_no_answer(read):
    assert read("number", "FINAL: 12. Wait, 1", truncated=True) is None
