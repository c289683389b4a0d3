"""A real gRPC server on loopback that fails when told to, and counts characters as tokens."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import grpc

from tokend_client import tokenizer_pb2 as pb
from tokend_client import tokenizer_pb2_grpc


def fail(code, pushback_ms=None):
    def fault(context):
        if pushback_ms is not None:
            context.set_trailing_metadata([("grpc-retry-pushback-ms", str(pushback_ms))])
        context.abort(grpc.StatusCode[code], f"scripted {code}")

    return fault


def hang(context):
    gone = Event()
    if context.add_callback(gone.set):
        gone.wait(30)


class Scripted(tokenizer_pb2_grpc.TokenizerServiceServicer):
    """Each request takes the next of `faults`; None, or none left, lets it through."""

    def __init__(self, *faults, host="127.0.0.1", port=0):
        self.faults = list(faults)
        self.requests = []
        self.peers = set()
        options = [("grpc.max_receive_message_length", -1)]
        self._server = grpc.server(ThreadPoolExecutor(8), options=options)
        tokenizer_pb2_grpc.add_TokenizerServiceServicer_to_server(self, self._server)
        self.port = self._server.add_insecure_port(f"{host}:{port}")
        self.address = f"{host}:{self.port}"

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop(0).wait()

    def _receive(self, request, context):
        self.requests.append(request)
        self.peers.add(context.peer())
        self.headers = dict(context.invocation_metadata())
        if self.faults and (fault := self.faults.pop(0)):
            fault(context)

    def CountTokens(self, request, context):
        self._receive(request, context)
        if "bad" in request.texts:
            index = list(request.texts).index("bad")
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, f"texts[{index}] is bad")
        return pb.CountTokensResponse(token_counts=map(len, request.texts))

    def DecodeStream(self, requests, context):
        for request in requests:
            self._receive(request, context)
            yield pb.DecodeStreamResponse(text="".join(map(chr, request.ids)))

    def CountChatTokens(self, request, context):
        self._receive(request, context)
        return pb.CountChatTokensResponse()
