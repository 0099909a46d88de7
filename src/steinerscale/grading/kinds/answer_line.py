"""Choosing which number on a line is the answer: the first, the result of a calculation, or the one stated."""

import re
from itertools import pairwise

from steinerscale.grading.kinds.numerals import BELOW_100, FRACTION, NUMERAL, Numeral, divide, numeral, numeral_in_words
from steinerscale.grading.prose import ANSWER_LEAD_IN, DECLINING, has_two_cases, in_brackets, skip, statement_end
from steinerscale.grading.result import NO_VALUE, SEVERAL, Form, Unreadable

Match = re.Match[str]

_NO_RESULT = "expression without a result"
_ABOUT = (
    r"(?:about|around|approx(?:imately|\.)?|roughly|nearly|almost|exactly|just|only|still|indeed|simply|circa|some"
    r"|probably|likely|equal to|close to|at least|at most|over|up to|(?:on|of|in) the order of|an estimated"
    r"|USD|EUR|GBP|Rs\.?)"
)
_FILLER = re.compile(rf"(?:[\s{{(\[<\"'“*_=≈~+:$]|- (?![\d$])|{ANSWER_LEAD_IN}|{_ABOUT}(?![a-z]))*+", re.IGNORECASE)
_WORDS = r"(?:[ {}]*[A-Za-z%°$]+\.?){0,2}?"
_HEDGE = r"(?:or|maybe|possibly|perhaps|(?:but|though|or) (?:it )?(?:could|might|may) (?:also )?be)"
# What joins two numbers into a hedge, a range or a list.
_ALTERNATIVE = re.compile(
    rf"(?P<unit>{_WORDS})[\s{{}}$,(?.]*(?:(?P<or>{_HEDGE}(?: (?:maybe|possibly|perhaps|even))?)"
    rf"|to|and|through|&|~|-|,(?= ))[\s{{}}$]*(?:{_ABOUT} )?|[ {{}}$]*[,;:/]?[ {{}}$]*",
    re.IGNORECASE,
)
_UNIT_WORD = re.compile(r"[ {}]*[A-Za-z%°]*")
_EQUALS = re.compile(r"(?<![<>!])[=≈→]|\bequals\b")
# What ends the clause of a leading number, as in "42 (6 trays of 7)". A bracket after an operator does not.
_ASIDE = re.compile(
    r"(?<![\d)] [-+*/×÷] )(?<![\d)][-+*/×÷])\((?![^()]*\) ?(?:[=(]|[^,;:(—]*\d))"
    r"|[\[|—]|[,;:!](?=\s|$)|\s-\s(?![\d$(])|\b(?:as|which|where|given|if|when|not|but|i\.e)\b"
)
_OPERATOR = re.compile(r"[\d)%a-z] ?(?:[+*×÷]|/ ?(?=\d)|- ?(?=[\d$(])|\b(?:x|times|plus|minus)\b(?= ?[\d$]))")
_OPERATOR_WORDS = r"times|plus|minus|(?:divided|multiplied) by|subtracted from|(?:more|less|fewer) than|(?:out )?of"
# What follows a number that is only part of a value: an operator, or words as in "25% of 80" and "2 thirds".
_EXPRESSION_CONTINUES = re.compile(
    r"[ {}]*(?:[+×÷^√π]|\*(?= ?[\w(])|\\(?:pi|sqrt|frac|overline)|(?:pi|sqrt)\b|!(?= ?[-+*/×])|[-/] ?[\d(\\]"
    r"|- [a-z]\b(?! [a-z])|(?:x|times|plus|minus|divided by) ?[\d(])|\(\d|_\{?\d|[xyn]\b|e[-+]?$|\.\.\.\d"
    rf"|(?: ?%| per ?cent)?[ {{}}]+(?:(?:{_OPERATOR_WORDS}|out of every)[ {{}}]+(?:\$?\d|{BELOW_100})"
    r"|(?:in|per|over|by|point) (?!(?:19|20)\d\d\b)\d[\d,]*\W*$)| orders? of magnitude"
    r"|(?<=00)['’]?s of\b|(?:(?<=\b100)|(?<=\b1000)|(?<=\b1,000))['’]?s$"  # But 3600s are seconds.
    rf"| (?:(?:squared|cubed)\b(?! [a-z])|factorial\b|to the \d+\w\w power|{FRACTION}(?:s\b|\W*$| of\b)|quarters? of\b)"
    rf"|(?: \w+)? (?:below zero|and (?:an?|{BELOW_100})[ -](?:{FRACTION}|quarter)s?\b(?!-))"
)
# What stands before such a number.
_WITHIN_EXPRESSION = re.compile(
    r"(?:[+×÷^√/]|\w ?\*|\\[a-z]+|sqrt|\^[{(]? ?-|\b[a-z] -)[ {(]*$|\b(?:log|ln|exp|sin|cos|tan)\($"
    rf"|(?:(?:\b(?:{FRACTION}s?|quarters?|root|square|cube|per ?cent)|%) of|\btwice|\bdouble) $"
)
_NOT_AN_AMOUNT = re.compile(r"(?:st|nd|rd|th)\b|-[a-z]{3}")
_ASSUMED = re.compile(
    r" or $|(?:\b(?:assuming|supposing|based on)|(?:^|, )(?:given|using|at|if))\b(?:[^,]|,\d)*$", re.I
)
# What stands before digits that name something, as in "Agent 2" and "m^2", or are denied, as in "not 5".
_LABELLED = re.compile(
    r"(?:\b(?:step|agent|peer|reply|response|(?<!the )(?<!has )solution|solver|model|part|question|problem|option|round"
    r"|exercise|chapter|page|lesson|day|week|year|case|not|isn't|instead of|rather than) [#$]?"
    r"|[a-z]\}?\^[{(]?|\bper |#|± ?)$",
    re.IGNORECASE,
)
_CIRCUMSTANCE = re.compile(
    r"\b(?:for|in|after|at|on|from|each|every|within|than|among|across|over|during|all|the|his|her|their|those"
    r"|these|first|last|next|remaining|out of|to (?!be |have )[a-z]+"
    r"|(?:after|before|when|if|once|while)(?: [a-z]+){1,3}|(?P<weak>with|(?<!total )of|by|to|an?)) $",
    re.IGNORECASE,
)
_ODDS = re.compile(r" (?:chance )?(?:in|out of) (?:every )?")
_ESTIMATED = re.compile(r"(?:\b(?:about|around|approximately|roughly) |[~≈] ?)$")
_BOUND = re.compile(
    r"(?:\b(?:more|less|greater|fewer) than|\bbetween|^\W*(?:over|under)|[<>≤≥]=?(?![^<]*>)) ?$", re.IGNORECASE
)
_OPEN_ENDED = re.compile(r"\+(?=$|[ .][ a-z]*$)| ?±|(?: \w+)? or (?:more|less|fewer)\b")
_LAST_SENTENCE = re.compile(r"\. (?:So|Therefore|Thus|Hence|The (?:final )?answer is)\b(?!.*\. \w)")
_CONCLUSION = re.compile(
    r"\b(?:so|therefore|thus|hence|(?<!after )(?:leav|giv)ing|which (?:is|makes|gives|leaves))\b", re.I
)
_EXPLANATION = re.compile(r"\b(?:reason|because|since|explanation|check|verif|note)", re.IGNORECASE)
_PLAN = re.compile(r"\W*(?:let['’]?s|let (?:me|us)|to (?:find|solve|calculate|estimate)|first,|we need|step \d)", re.I)
_ONLY_A_UNIT = re.compile(
    r"(?:[ {}]*(?!(?:is|are|was|were|and|the|to|then|so|if|we|i|has|have)\b)(?:(?:per|of|square|cubic|in) |/)?"
    r"(?:[^\W\d]|[^\x00-\x7f\d])++(?:\^\{?-?\d\}?)?|[ %°$€£]){0,5}[\s{}.!*_)\]>\"'”$]*",
    re.IGNORECASE,
)


def choose_numeral(line: str, form: Form, rough: bool = False) -> Numeral:
    """The answer on a line of plain numerals. For a `rough` value, "more than 5" is 5, and "1 in 500" a chance."""
    opening = skip(_FILLER, line)
    end = opening + statement_end(line[opening:])
    numbers = [number for number in NUMERAL.finditer(line) if not _words_before(_LABELLED, number)]
    stated = [number for number in numbers if number.start() < end]
    leads = bool(stated) and stated[0].start() <= opening
    if not leads and (words := _in_words(line, opening, end, form)):
        return words
    if not stated or _PLAN.match(line):
        raise Unreadable(NO_VALUE)
    if has_two_cases(line):
        raise Unreadable(SEVERAL)
    if leads:
        aside = _ASIDE.search(line, stated[0].end(), end)
        is_alone = aside and all(number.start() >= aside.start() for number in stated[1:])
        if aside and is_alone and not _EQUALS.search(line, 0, aside.start()):
            stated, end = stated[:1], aside.start()
    elif DECLINING.search(line, 0, end):
        raise Unreadable(SEVERAL if len(stated) > 1 else NO_VALUE)
    elif form is not Form.SENTENCE and not re.match(r"[a-zA-Z] ?=|that\b|either\b|between\b", line[opening:]):
        raise Unreadable(NO_VALUE)

    chosen = _answer_among(line, numbers, stated, end, leads)
    worked = chosen is not numbers[0]
    if form is Form.ALONE and (worked or not _ONLY_A_UNIT.fullmatch(line, chosen.end())):
        raise Unreadable(NO_VALUE)
    found = numeral(chosen)._replace(worked=worked)
    _refuse_alternatives(line, chosen, numbers)
    if rough and found.value == 1 and (total := _odds(line, chosen.end())):
        return found._replace(value=divide(found.value, total.value), end=total.end)
    open_ended = _OPEN_ENDED.match(line, chosen.end())
    if not rough and (open_ended or (_BOUND.search(line[: chosen.start()]) and ">" not in line[chosen.end() :])):
        raise Unreadable(SEVERAL)
    continues = not open_ended and _EXPRESSION_CONTINUES.match(line, chosen.end())
    if continues or (chosen.start() > opening and _words_before(_WITHIN_EXPRESSION, chosen)):
        raise Unreadable(_NO_RESULT)
    return found


def circumstance_words(number: Match) -> Match | None:
    """The words that make a circumstance of a number, as in "after 3 days", if any stand before it."""
    return _words_before(_CIRCUMSTANCE, number, 30)


def _words_before(pattern: re.Pattern[str], number: Match, reach: int = 14) -> Match | None:
    return pattern.search(number.string, max(0, number.start() - reach), number.start())


def _odds(line: str, start: int) -> Numeral | None:
    """The 500 of "1 in 500"."""
    odds = _ODDS.match(line, start)
    if not odds:
        return None
    digits = NUMERAL.match(line, odds.end())
    return numeral(digits) if digits else numeral_in_words(line, odds.end())


def _in_words(line: str, start: int, end: int, form: Form) -> Numeral | None:
    """The number in words at `start`, if nothing but a unit follows it: "one" is too common a word otherwise."""
    words = numeral_in_words(line, start)
    if not words or DECLINING.search(line) or (form is Form.ALONE and end < len(line)):
        return None
    if _EXPRESSION_CONTINUES.match(line, words.end):
        raise Unreadable(_NO_RESULT)
    return words if _ONLY_A_UNIT.fullmatch(re.sub(r"\([^()]*\)|,.*", "", line[words.end : end])) else None


def _answer_among(line: str, numbers: list[Match], stated: list[Match], end: int, leads: bool) -> Match:
    """The answer among a line's numbers. `stated` are those of its first statement, which stops at `end`."""
    explanation = _EXPLANATION.search(line, numbers[0].end())
    limit = explanation.start() if explanation else len(line)
    result = _result_of_working(line, numbers, end, limit)
    if leads and not result and len(stated) == 1:
        return stated[0]
    # Working or a story may close with a conclusion.
    after = (result or stated[0]).end()
    conclusion = _LAST_SENTENCE.search(line, after, limit) or (result and _CONCLUSION.search(line, after, end))
    concluding = [number for number in numbers if conclusion and conclusion.end() <= number.start() < limit]
    repeats = result and any(number[0] == result[0] for number in concluding) and "=" not in line[result.end() : limit]
    if concluding and not repeats:
        return _result_of_working(line, concluding, limit, limit) or _main_number(line, concluding, limit)
    if result:
        return result
    main_number = _main_number(line, stated, end)
    later = _result_of_working(line, numbers, limit, limit) if not leads and end < limit else None
    if later and later[0] != main_number[0] and _uses_result(line[end + 1 : later.start()], main_number[0]):
        raise Unreadable(SEVERAL)  # "She has 16 eggs. 16 - 3 = 13 are left."
    return main_number


def _result_of_working(line: str, numbers: list[Match], end: int, limit: int) -> Match | None:
    """The result of the first statement's equations, or of later ones that use that result. None if it has none."""
    result = None
    previous = 0
    for sign in _EQUALS.finditer(line, 0, limit):
        left, previous = line[previous : sign.start()], sign.end()
        if sign.start() >= end and result is None:
            break
        at = skip(_FILLER, line, sign.end())
        value = next((number for number in numbers if number.start() <= at < number.end()), None)
        if value is None or _EXPRESSION_CONTINUES.match(line, value.end()) or _is_operand(line, value):
            continue
        if result is None:
            # The equation of "12 eggs (3 × 4 = 12)" or "5 m (1 m = 100 cm)" is an aside.
            if not in_brackets(line, at) or line[:at].rstrip().endswith("("):
                result = value
        elif _uses_result(left, result[0]) and not in_brackets(line, at):
            result = value
        elif sign.start() < end and value[0] != result[0] and _lists_another(left):
            raise Unreadable(SEVERAL)
    if result is None and _EQUALS.search(line, numbers[0].end(), end) and not _is_operand(line, numbers[0]):
        return numbers[0] if numbers[0].start() <= skip(_FILLER, line, 0) else None  # "42 = 6 × 7"
    return result


def _lists_another(left: str) -> bool:
    """Whether an equation stands beside the one before, as in "x = 3, y = 4", and does not follow from it."""
    return bool(re.search(r",|\band\b|\bor\b", left)) and not _OPERATOR.search(left) and not _CONCLUSION.search(left)


def _is_operand(line: str, number: Match) -> bool:
    following = re.split(r"[=≈,;(]|\. ", line[number.end() : number.end() + 40], maxsplit=1)[0]
    operator = _OPERATOR.search("0" + following)
    return bool(operator and re.search(r"\d", following[operator.start() :]))


def _uses_result(left: str, result: str) -> bool:
    """Whether the left side of an equation is an earlier result, or computes with it."""
    operands = [number[0].lstrip("$") for number in NUMERAL.finditer(left)]
    result = result.lstrip("$")
    if operands == [result]:
        return not re.search(r"[,;.] |\band\b|\bor\b", left)
    return result in operands[1:] or (result in operands and not re.search(r"[,;.] |\band\b", left))


def _main_number(line: str, stated: list[Match], end: int) -> Match:
    """The one number of a statement that is not a circumstance, such as "after 3 days"."""
    for conclusion in _CONCLUSION.finditer(line, stated[0].end(), end):
        stated = [number for number in stated if number.start() > conclusion.start()] or stated
    stated = [number for number in stated if not _is_incidental(line, number)] or stated
    if len(stated) == 1:
        return stated[0]
    if _is_operand(line, stated[0]):
        raise Unreadable(SEVERAL if line[stated[0].end() : stated[1].start()] == "-" else _NO_RESULT)
    roles = [circumstance_words(number) for number in stated]
    main = [number for number, role in zip(stated, roles, strict=True) if not role]
    main = main or [number for number, role in zip(stated, roles, strict=True) if role and role["weak"]]
    if " and " not in line:
        main = [number for number in main if _ESTIMATED.search(line, 0, number.start())] or main
    if len({number[0] for number in main}) != 1:
        raise Unreadable(SEVERAL)
    return main[0]


def _is_incidental(line: str, number: Match) -> bool:
    """Whether a number is in brackets or an assumption, follows "or", or describes a thing, as in "a 2-hour trip"."""
    is_assumed = _ASSUMED.search(line, 0, number.start())
    return bool(in_brackets(line, number.start()) or is_assumed or _NOT_AN_AMOUNT.match(line, number.end()))


def _refuse_alternatives(line: str, chosen: Match, numbers: list[Match]) -> None:
    """Raise if the number is part of a range, list or hedge. Restating it, even in another unit, is allowed."""
    place = numbers.index(chosen)
    for left, right in pairwise(numbers[max(0, place - 1) : place + 2]):
        joint = _ALTERNATIVE.fullmatch(line, left.end(), right.start())
        if not joint or numeral(left).value == numeral(right).value:
            continue
        if joint["or"]:
            units = [line[side.end() : skip(_UNIT_WORD, line, side.end())].strip(" {}s") for side in (left, right)]
            is_apart = units[0] != units[1] and (
                joint["unit"] or (left["money"] and not right["money"]) or "%" in units
            )
        elif right is chosen:
            is_apart = re.search("[,;:] ", joint[0])  # "In 2020, 42 came"
        else:
            explains = _is_operand(line, right) or re.match(r" [a-z]+ \w", line[right.end() :])
            is_apart = explains and re.search("[,;:] ", joint[0])  # "42, 6 × 7" and "42; 6 trays of 7"
        if not is_apart:
            raise Unreadable(SEVERAL)
