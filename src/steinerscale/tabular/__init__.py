"""Users' tables, as people and spreadsheets save them, and the items that their rows describe.

`reading.py` turns a file into an `InputTable`, and `questions.py` its rows into items, for both tasks and imports.
Every cell is kept as the text that was typed, so `007` and `NA` are never reinterpreted.
"""
