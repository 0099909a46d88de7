"""The paper's findings, and the rules that test them against a log's tables."""
