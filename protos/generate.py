"""Writes the Python stubs of the contract into the client, or with --check only compares them."""

import re
import sys
import tempfile
from pathlib import Path

from grpc_tools import protoc

PROTOS = Path(__file__).resolve().parent
PACKAGE = PROTOS.parent / "client" / "tokend_client"

# The stubs live in the client's package. They also lose their demand for a protobuf and a grpcio as
# new as the generator: what they call is the same from protobuf 5 and grpcio 1.63 on.
EDITS = {
    r"from tokend\.v1 import": "from tokend_client import",
    r"tokend\.v1\.tokenizer_pb2": "tokend_client.tokenizer_pb2",
    r"from google.protobuf import runtime_version.*\n": "",
    r"(?s)_runtime_version\.Validate.*?\)\n": "",
    r"(?s)import warnings\n|GRPC_GENERATED_VERSION =.*?\n    \)\n": "",
    r"(?s)\n+ # This class is part of an EXPERIMENTAL API.*": "\n",
}


def stubs() -> dict[Path, str]:
    with tempfile.TemporaryDirectory() as folder:
        arguments = [f"--proto_path={PROTOS}", "tokend/v1/tokenizer.proto"]
        arguments += [f"--python_out={folder}", f"--grpc_python_out={folder}"]
        for name in ("mypy", "mypy_grpc"):
            plugin = Path(sys.executable).with_name(f"protoc-gen-{name}")
            arguments += [f"--plugin={plugin}", f"--{name}_out=quiet:{folder}"]
        if protoc.main(["protoc", *arguments]):
            sys.exit(1)
        files = {PACKAGE / path.name: path.read_text("utf-8") for path in Path(folder).rglob("*.*")}
    for pattern, replacement in EDITS.items():
        files = {path: re.sub(pattern, replacement, text) for path, text in files.items()}
    return files


if __name__ == "__main__":
    for path, text in stubs().items():
        if "--check" not in sys.argv:
            path.write_text(text, "utf-8")
        elif not path.exists() or path.read_text("utf-8") != text:
            sys.exit(f"{path.name} doesn't match the contract: run python protos/generate.py")
