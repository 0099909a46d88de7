"""Logs to tidy tables, one task and team at a time. `docs/reference/tables.md` describes every table.

`pipeline.py` is the pass over a log. `cell/` turns replies into the ways of `ways.py`, and `costs.py` prices them.
`task_ways.py` sets a task's ways against each other, and `claims.py` judges them. Each module of `tables/` selects or
contrasts some, and `table_builder.py` gives its rows their intervals.
"""
