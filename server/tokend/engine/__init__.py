"""Text in, tokens out. The engine knows no file format and no RPC; `tokenizer` is its face."""
