"""Every rule of reruns: a reply is known by what was asked, and a result by what its study last listed.

Names and labels only describe. Each module's docstring states its rules:

- `recognising.py`: which logged study, questions and models a study's own are.
- `reuse.py`: which logged cells have the replies that a study asks for.
- `results.py`: which tasks, items, cells and scorers the results are about, after any series of runs.

The rules see only settings, items and records. `running/prepare/` applies them to a study that is about to run.
"""
