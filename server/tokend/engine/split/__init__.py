"""Splitting text by patterns: `syntax` parses, `automaton` compiles, `splitter` runs."""
