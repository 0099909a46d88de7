"""Other tools' replies into a log. `import_file` in `importer.py` calls the other modules, step by step."""

from steinerscale.ingest.importer import Imported, import_file

__all__ = ["Imported", "import_file"]
