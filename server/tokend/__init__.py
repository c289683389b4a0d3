"""tokend: a service that counts, encodes, decodes and locates tokens."""
