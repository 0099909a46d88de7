import pytest

from steinerscale.grading import grade, grade_answer

LINES = {
    # Spellings
    "42.0": "42", "042": "42", "+42": "42", "42.50": "42.5", "-0": "0", "4.2E+1": "42", "４２": "42",
    "1,234.50": "1234.5", "1 234 567": "1234567", "1\u202f234": "1234", "1\\,234": "1234", "1'234": "1234",
    "1_000": "1000", "1,20,000": "120000", "1.234.567": "1234567", "1.234,5": "1234.5", "0,125": "0.125",
    "3,5": None, "12,50": None, "1,2,3": None, "1.2.3": None, "1,000,": "1000",
    "-$5": "-5", "$-5": "-5", "−$1,200": "-1200", "–7": "-7", "negative 7": "-7", "- 7": "-7", "\\$18": "18",
    "$\\$18.00$": "18", "£3.20": "3.2", "US$ 40": "40", "40 USD": "40", "USD 40": "40", "Rs. 500": "500", "40€": "40",
    "$.50": "0.5", "75 cents": "75", "35 percent": "35", "35\\%": "35", "90°": "90", "-4°C": "-4",
    "2/6": "1/3", "-3/4": "-0.75", "-6 1/2": "-6.5", "6½": "6.5", "¾": "0.75", "6 and 1/2": "6.5", "3 / 4": "0.75",
    "\\frac{3}{4}": "0.75", "-\\dfrac{1}{3}": "-1/3", "\\frac{-1}{4}": "-0.25", "2\\frac{1}{2}": "2.5",
    "\\frac12": "0.5",
    "0.\\overline{3}": "1/3", "1/0": None, "1/2 cup": "0.5", "$5/hour": "5", "60 km/h": "60",
    "2^10": "1024", "2**10": "1024", "10^{-2}": "0.01", "1.5 * 10^3": "1500", "1.5×10³": "1500", "2.5x10^(-2)": "0.025",
    "1.5 \\times 10^{3} \\text{ kg}": "1500", "1e400": "1e400", "9^9^9": None, "1e99999999999999999999": None,
    "1.8 billion": "1800000000", "$2.5M": "2500000", "$3m": "3000000", "5k": "5000", "300m": "300", "300 K": "300",
    "2 M": "2", "5km": "5", "12 m^2": "12", "12 cm²": "12", "12 \\text{ m}^2": "12", "12 m2": "12", "3 dozen": "36",
    "twelve": "12", "Forty-two apples": "42", "two hundred and five": "205", "half a million": "500000", "zero": "0",
    "one million two hundred thousand": "1200000", "one of them": None, "two thirds": None, "one or two": None,
    "five months": "5", "3rd": "3", "**42**": "42", "*42*": "42", "_42_": "42", "$42$": "42", "\\(42\\)": "42",
    "42!": "42",
    "about 42": "42", "≈ 42": "42", "x = 42": "42", "**42** apples": "42", "42 ✅": "42", "(42)": "42", '"42"': "42",
    # What follows the answer
    "42 (6 × 7)": "42", "42 (6 trays of 7)": "42", "42, since 6 × 7 = 42": "42", "42 because 50 - 8 = 42": "42",
    "42 - there are 6 trays of 7": "42", "42 — 6 trays of 7": "42", "42. 6 trays hold 7 each.": "42",
    "42, not 40": "42", "42 = 6 × 7": "42", "42 (40 + 2 = 42, of which 40 / 2 = 20 are red)": "42",
    "42 Reason: 3 + 4 = 7": "42", "42; 6 trays of 7": "42", "42 | 6 trays of 7": "42",
    "18 dollars per day for 7 days": "18", "12 apples in 3 boxes": "12", "120 minutes (2 hours)": "120",
    "120 minutes or 2 hours": "120", "0.5 or 1/2": "0.5", "5 more than Tom": "5",
    "42. Each of the 6 trays has 3 + 4 = 7 buns.": "42", "42\\nReason: 6 trays": "42",
    "42: 6 trays of 7": "42", "42 apples, and 3 are left": "42", "42 apples are left after she sells 8.": "42",
    # Hedges and unfinished sums
    "21 or 22": None, "21-22": None, "21 – 22": None, "21 to 22": None, "between 21 and 22": None, "21, 22": None,
    "21 and 22": None, "21 (or 22)": None, "21, maybe 22": None, "$21 or $22": None, "21 apples or 22 apples": None,
    "21 or 22 apples": None, "21? Or 22?": None, "21 or possibly 22": None, "more than 21": None, "> 21": None,
    "21 or more": None, "23 + 19": None, "6 * 7": None, "6 x 7": None, "100 - 35": None, "23 + 19 =": None,
    "23 +": None, "10+John's age": None, "5\\pi": None, "2√6": None, "\\sqrt{2}": None, "sqrt(2)": None, "3x": None,
    "x + 3": None, "52_8": None, "3:30": None, "2 hours 30 minutes": None, "2 hours and 30 minutes": None,
    "half of 20": None, "twice 6": None, "the square root of 16": None, "5 squared": None, "5 factorial": None,
    "5 less than 20": None, "half of 20 = 10": "10", "5 more than Ann": "5", "3 quarters": "3",
    "x = 3, y = 4": None, "(3, 4)": None, "3 boxes hold 24 eggs": None, "2024-01-05": None,
    "cannot be determined from the 3 facts": None, "N/A": None, "none": None,
    "21, but it could be 22": None, "3 hours, 5 minutes": None, "1, 000": None,
    # Fractions and arithmetic in words
    "2 thirds": None, "1 third": None, "7 tenths of a mile": None, "3 halves": None, "3 quarters of an hour": None,
    "2 and a quarter": None, "1 and three quarters": None, "2 hours and a half": None, "5 degrees below zero": None,
    "3 out of 4": None, "3 out of every 4 pupils": None, "five out of six": None, "3 of 4": None, "3 in 4": None,
    "3 over 4": None, "25% of 80": None, "25 percent of $80": None, "twenty percent of 80": None, "1/2 of 80": None,
    "20% more than 80": None, "3 multiplied by 4": None, "2 to the 5th power": None, "the square of 4": None,
    "over 5": None, "25% of 80 = 20": "20", "5 third graders": "5", "20 fifth-graders": "20", "25% of the class": "25",
    "18 of the 45 pupils": "18", "$600 over 3 months": "600", "$240 in 2010": "240", "6 months": "6",
    # Working
    "400 - (400 * 0.03) - (400 * 0.05) = 368": "368", "12 * (2 * (3 + 2)) = 12 * 10 = 120": "120",
    "400 - (400 * 0.03) - (400 * 0.05)": None, "12*(2*(3+2))": None, "12 apples - (3 boxes of 4)": "12",
    "(3 + 4) * 6 = 42": "42", "6 × (3 + 4) = 42": "42", "6 x 7 = 42": "42", "$5 * 4 = $20": "20", "10 - 15 = -5": "-5",
    "6*7=<<6*7=42>>42": "42", "100 / 8 = 12.5": "12.5", "10/3 ≈ 3.33": "3.33", "Total = 6 * 7 = 42 buns": "42",
    "5 + 3 = 8, 8 * 2 = 16": "16", "16 - 3 = 13. 13 - 4 = 9. 9 * 2 = 18.": "18", "3*4=12. 2*5=10. 12+10=22": "22",
    "6 * 7 = 42. Check: 42 / 7 = 6": "42", "6 * 7 = 42. Each tray has 3 + 4 = 7 buns.": "42",
    "6 * 7 = 42 (there are 6 trays)": "42", "2 hours = 120 minutes": "120", "20% of 50 = 10": "10",
    "2x = 10, so x = 5": "5", "3 * 4 = 12 and 12 + 5 = 17": "17", "6 * 7 = 42 or 43": None, "6 * 7 = 40 + 2": None,
    "\\frac{84}{2} = 42": "42", "3 * 4 = 12, so she has 15 in all": "15", "3 * 4 = 12 + 5 = 17": "17",
    "3 (apples) + 4 (pears) = 7": "7", "6 * 7 = 42 buns in 6 trays": "42", "-3 - 4 = -7": "-7",
    "48/2 = 24; 48 + 24 = 72": "72", "Tom has 5 apples + 3 apples = 8 apples in total.": "8",
    # Sentences
    "She earns $18 in 2 days.": "18", "After 3 days, she has 12 apples.": "12", "Mr. Lee pays $1,200.": "1200",
    "The total cost of 3 shirts is $45.": "45", "She is left with 12 apples after 3 days.": "12",
    "She has 3 boxes, so she has 12 eggs.": "12", "The 3rd child gets 4 sweets.": "4", "On day 5 he runs 8 km.": "8",
    "The 2-hour trip costs $30.": "30", "It is not 40 but 42.": "42", "Tom has 3 and Ann has 4.": None,
    "The temperature is -4 degrees.": "-4", "He needs **7** buses for 300 pupils.": "7", "He is a 12-year-old.": "12",
    "She makes $18 (9 eggs at $2).": "18", "I agree with Agent 2 that it is 36.": "36", "There are 5 apples left": "5",
    "Janet has 16 eggs. She eats 3. So she has 13 left.": "13", "She has 16 eggs. 16 - 3 = 13 are left.": None,
    "Each child gets 4 sweets. There are 12 sweets and 3 children.": "4", "Each gets 4. 12 / 3 = 4.": "4",
    "It will take him 3 hours to read 120 pages.": "3", "The 5 friends each pay $12.": "12",
    "One tray (of buns) holds about 7 buns.": "7",
    "The area is 12 m^2.": "12", "It takes 3 or 4 days.": None, "She needs at least 5 buses.": "5",
}  # fmt: skip


@pytest.mark.parametrize(("line", "expected"), LINES.items())
def test_answer_line(read, line, expected):
    assert read("number", f"FINAL: {line}") == expected
    assert grade_answer("number", line, "1").answer == expected


@pytest.mark.parametrize(
    ("reference", "right", "wrong"),
    [
        ("1,450,000", ["1450000", "1.45 million"], ["1450001", "1450000.001"]),
        ("-9867630.0", ["-9867630"], ["9867630", "-9867630.1"]),
        ("1e+22", ["10000000000000000000000"], ["10000000000000000000001"]),
        ("0.25", ["1/4", "0.250"], ["0.3", "0.2501", "25%"]),
        ("1/3", ["2/6"], ["0.33", "0.3333333333"]),
        ("0.000001", ["1e-6"], ["0.0000012", "0"]),
        # Float noise
        ("55938720.00000001", ["55938720", "55938720.00000001"], ["55938721", "55938720.004"]),
        ("385670.9999999999", ["385671"], ["385670", "385670.999"]),
        ("3244047.0999999996", ["3244047.1"], ["3244047", "3244047.11"]),
        ("9284017268534.4", ["9284017268534.4"], ["9284017268534", "9284017268534.41"]),
        # Rounded floats
        (
            "14053029.666666666",
            ["14053029.67", "42159089/3", "14053029.6667"],
            ["14053030", "14053029.7", "14053029.66"],
        ),
        ("0.3333333333", ["1/3", "0.333", "0.333333333333333"], ["0.33", "0.334", "0"]),
        ("2.0107e-06", ["0.00000201", "2.01072e-6"], ["0", "0.000002", "2.02e-6"]),
        ("36.0000102016", ["36.00001"], ["36", "36.0001"]),
    ],
)
def test_reference(reference, right, wrong):
    assert [answer for answer in right + wrong if grade("number", f"FINAL: {answer}", reference).correct] == right
