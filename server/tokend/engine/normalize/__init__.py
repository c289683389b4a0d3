"""Normalizers: `steps` plans and runs them, and each edits a `Draft` of the text."""
