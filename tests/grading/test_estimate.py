import math

import pytest

from steinerscale import SteinerscaleError
from steinerscale.grading import grade, split_quantity

LINES = {
    "4,200,000,000": "4.2e9", "4.2 Billion": "4.2e9", "4.2bn": "4.2e9", "4.2B": "4.2e9", "$4.2 B": "4.2e9",
    "42 x 10^8": "4.2e9", "4.2*10**9": "4.2e9", "4.2 X 10^+9": "4.2e9", "4.2·10⁹": "4.2e9", "4.2 x 1e9": "4.2e9",
    "4.2 × 10<sup>9</sup>": "4.2e9", "\\approx 4.2 \\times 10^9 \\text{ kg}": "4.2e9", "4.2e+09 kg": "4.2e9",
    "4.2 thousand million": "4.2e9", "4.2 \\text{ billion}": "4.2e9", "4.2 e9": "4.2e9", "4.2 x 10 ^ 9": "4.2e9",
    "on the order of 10^9": "1e9", "10^(-3)": "1e-3", "10**-3": "1e-3", "10⁻³": "1e-3", "10^−3": "1e-3", "1.e3": "1e3",
    "10^2.5": "3.16227766017e2", "2^100": "1.26765060023e30", "1e400": "1e400", "3 x 10^-400": "3e-400",
    "a million": "1e6", "two billion people": "2e9", "5M people": "5e6", "3.5 M": "3.5e6", "5800K": "5.8e3",
    "300 K": "3e2", "5 mm": "5e0", "5 MB": "5e0", "5 miles": "5e0", "15%": "1.5e1", "1 in 500": "2e-3",
    "1 in a million": "1e-6", "over 1 million": "1e6", "more than 500": "5e2", "500+": "5e2", "500 ± 100": "5e2",
    "2e6 (between 1e6 and 5e6)": "2e6", "1e3 * 2e2 = 2e5": "2e5", "8e9 / 4 ≈ 2 billion": "2e9",
    "There are about 3 million piano keys.": "3e6", "1e-6343822165051000000": "1e-6343822165051000000",
    "30 x 10^-6343822165051000000": "3e-6343822165050999999",
    "10 to the power of 9": "1e9", "10 to the 9th": "1e9", "3 times 10^8": "3e8", "1.5 mil": "1.5e6",
    "3 millionths": "3e-6", "one billionth": "1e-9", "2 dozen": "2.4e1", "4 × 10 ⁻³": "4e-3",
    "2 to 3 million": None, "1e6-1e7": None, "10^6 or 10^7": None, "millions": None, "inf": None, "∞": None,
    "-1e5": None, "0e5": None, "10^10^10": None, "3 x 10^": None, "3e": None, "5 x 10": None, "1000 * 200": None,
    "3 in 1,000": None, "2 out of 10": None, "2 thirds": None, "1000s": None, "5 orders of magnitude": None,
}  # fmt: skip


@pytest.mark.parametrize(("line", "expected"), LINES.items())
def test_answer_line(read, line, expected):
    assert read("estimate", f"FINAL: {line}") == expected


@pytest.mark.parametrize(
    ("answer", "unit", "value"),
    [
        ("5", "km", 5),
        ("5000 m", "km", 5),
        ("5000 Metres high", "km", 5),
        ("2 million tonnes of rice", "kg", 2e9),
        ("3 metric tons", "kg", 3000),
        ("3 mt", "kg", 3000),
        ("3 Mt", "kg", 3e9),
        ("3600s", "min", 60),
        ("2 wks", "days", 14),
        ("12 mo", "years", 1),
        ("1 tbsp", "tsp", 3),
        ("1 ton", "pounds", 2000),
        ("1 lb", "g", 453.59237),
        ("1 mile", "ft.", 5280),
        ("12 in", "ft", 1),
        ("2 m^3", "L", 2000),
        ("2 m³", "L", 2000),
        ("2 m3", "L", 2000),
        ("2 \\text{ m}^{3}", "L", 2000),
        ("2 cubic meters", "L", 2000),
        ("500 ml", "L", 0.5),
        ("1e9 m**3", "km**3", 1),
        ("1 sq. km", "m** 2", 1e6),
        ("1 km squared", "m**2", 1e6),
        ("36 km/h", "m*s**-1", 10),
        ("36 kilometres per hour", "m*s**-1", 10),
        ("60 miles an hour", "miles*hour**-1", 60),
        ("10 m s⁻¹", "km/h", 36),
        ("2 kN", "kg*m*s**-2", 2000),
        ("1 pound", "N", 4.448221615),
        ("1 kWh", "J", 3.6e6),
        ("1 kilowatt-hour", "J", 3.6e6),
        ("2 kcal", "cal", 2000),
        ("5 MW", "W", 5e6),
        ("5 mW", "W", 5e-3),
        ("2 TB", "GB", 2000),
        ("16 bits", "bytes", 2),
        ("48 hours", "days", 2),
        ("2 centuries", "years", 200),
        ("1 light-year", "km", 9.4607304725808e12),
        ("120 per minute", "s**-1", 2),
        ("120 beats per minute", "hertz", 2),
        ("3 people per square meter", "people * km ** -2", 3e6),
        ("3 people", "people * km ** -2", 3),
        ("212 °F", "degree C", 100),
        ("100 C", "degF", 212),
        ("100 degrees Celsius", "kelvin", 373.15),
        ("30 degrees", "degC", 30),
        ("300K", "kelvin", 300),
        ("20 mM", "M", 0.02),
        ("0.5 M", "mol/L", 0.5),
        ("5M", "kg", 5e6),
        ("15 percent", "%", 15),
        ("0.15", "%", 0.15),
        ("$5 million", "USD", 5e6),
        ("50 cents", "$", 0.5),
        ("$48 per day", "USD/hour", 2),
        ("$48/day", "$ hour**-1", 2),
        ("$0.35 per mile", "cents/mi", 35),
        ("0.6 L**-1", "L**-1", 0.6),
        ("60 dB", "dB", 60),
        ("3 million people", "people", 3e6),
        # The question implies the rest of the unit.
        ("5 tonnes per year", "kg", 5000),
        ("5 kWh", "Wh*m**-2", 5000),
        ("5 per year", "kg", 5),
        # Ordinary words, some of which Pint would take for units.
        ("5 pins", "m", 5),
        ("5 bags", "kg", 5),
        ("5 grains", "kg", 5),
        ("5 in total", "m", 5),
        ("5 at most", "Pa", 5),
        ("5 as a guess", "s", 5),
        ("5 a year", "days", 5),
        ("5 km in 2 hours", "m", 5000),
        ("5 km (3 miles)", "m", 5000),
        ("5 kg", None, 5),
        ("5 kg", "L", None),
        ("5 m", "m**3", None),
        ("-300 °C", "kelvin", None),
    ],
)
def test_units(read, answer, unit, value):
    key = read("estimate", f"FINAL: {answer}", unit=unit)
    assert key is None if value is None else float(key) == pytest.approx(value)


@pytest.mark.parametrize("response", ["So \\boxed{2} million km.", "$\\boxed{2 \\times 10^6}$ km", "\\boxed{2e9}"])
def test_scale_and_unit_may_follow_the_box(read, response):
    assert read("estimate", response, unit="m") == "2e9"


def test_reference_may_carry_its_unit():
    assert grade("estimate", "FINAL: 5000 mL", "5 L").error == pytest.approx(0)


@pytest.mark.parametrize(
    ("answer", "reference", "error", "correct"),
    [
        ("30", "3", 1, True),
        ("0.07", "0.7", -1, True),
        ("30.001", "3", math.log10(30.001 / 3), False),
        ("2e401", "1e400", 1 + math.log10(2), False),
        ("1e-6343822165051000002", "1e-6343822165051000000", -2, False),
    ],
)
def test_within_one_order(answer, reference, error, correct):
    graded = grade("estimate", f"FINAL: {answer}", reference)
    assert (graded.error, graded.correct) == (pytest.approx(error), correct)


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("1e9", ("1e9", None)),
        ("5L", ("5", "L")),
        ("15%", ("15", "%")),
        ("1.615e+20N", ("1.615e+20", "N")),
        ("20e-3 M", ("20e-3", "M")),
        ("$18e+6", ("18e+6", "$")),
        ("$1.95 pound**-1", ("1.95", "$ pound**-1")),
        (" 3 km ** 2 * person ** -1 ", ("3", "km ** 2 * person ** -1")),
        ("2 million people", ("2 million", "people")),
        ("$5m", ("5M", "$")),
    ],
)
def test_split_quantity(text, parts):
    assert split_quantity(text) == parts


def test_split_quantity_needs_a_number():
    with pytest.raises(SteinerscaleError, match="'lots' is not a number"):
        split_quantity("lots")
