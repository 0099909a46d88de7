"""What the page shows of an analysis, without drawing it."""

from steinerscale.reporting.charts import Series


def charts(found):
    return {chart.name: chart for chart in found.charts()}


def shown_tables(found):
    """Each as a list of rows, which map a heading to its text without the interval."""
    tables = {}
    for shown in found:
        if table := shown.table:
            texts = ([*keys, *(entry.value for entry in entries)] for keys, entries in table.rows)
            tables[shown.name] = [dict(zip(table.key_headings + table.headings, row, strict=True)) for row in texts]
    return tables


def lines(panel):
    """The first series with each label."""
    return {mark.label: mark for mark in reversed(panel.marks) if isinstance(mark, Series)}
