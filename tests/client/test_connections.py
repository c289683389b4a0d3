import os
import signal
import subprocess
import sys
from threading import Timer

import pytest

import tokend_client
from tests.client.scripted import Scripted, hang
from tests.servers import serve


def test_calls_take_several_connections_in_turn(connect):
    with Scripted() as server:
        client = connect(server.address, connections=5)
        assert [client.count("a") for _ in range(10)] == [1] * 10
    assert len(server.peers) == 5


@pytest.mark.parametrize("target", [list, lambda addresses: "ipv4:" + ",".join(addresses)])
def test_replicas_share_the_calls_and_cover_for_each_other(connect, target):
    with Scripted() as first:
        with Scripted() as second:
            client = connect(target([first.address, second.address]), connections=2)
            for _ in range(200):
                client.count("a")
        assert min(len(first.requests), len(second.requests)) > 20
        assert [client.count("a") for _ in range(10)] == [1] * 10


def test_a_call_outlasts_a_restart(connect):
    with Scripted() as old:
        client = connect(old.address)
        client.count("a")
    new = Scripted(port=old.port)
    Timer(0.2, new.__enter__).start()
    assert client.count("four") == 4
    new.__exit__()


def test_messages_pass_up_to_64_mib(connect):
    with Scripted() as server:
        client = connect(server.address)
        assert client.count("a" * (63 << 20)) == 63 << 20
        with pytest.raises(tokend_client.TooLarge):
            client.count("a" * (64 << 20))
    assert len(server.requests) == 1


def test_a_closed_client_says_so(connect):
    with Scripted() as server:
        client = connect(server.address)
        client.count("a")
        client.close()
        with pytest.raises(tokend_client.Error, match="closed"):
            client.count("a")


FORK = """
import asyncio, os, signal, sys, threading, time
from tokend_client import AsyncClient, Client, Error, connections

client = Client(sys.argv[1], model="m", timeout=60)
waiting = AsyncClient(sys.argv[1], model="m", timeout=60)
client.count("a")
if sys.argv[2] == "polling":
    asyncio.run(waiting.count("a"))
if sys.argv[2] == "calling":
    threading.Thread(target=client.count, args=["a"], daemon=True).start()
    while not connections.inside_grpc:
        time.sleep(0.01)
if child := os.fork():
    os.waitpid(child, 0)
    if sys.argv[2] == "idle":
        print("parent", client.count(["abc"]), flush=True)
else:
    signal.alarm(60)
    try:
        print("child", client.count("ab"), asyncio.run(waiting.count("ab")), flush=True)
    except Error as error:
        print(error, flush=True)
os._exit(0)
"""


def fork(server, state):
    command = [sys.executable, "-c", FORK, server.address, state]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout


def test_a_client_works_on_both_sides_of_a_fork():
    with Scripted() as server:
        assert fork(server, "idle") == "child 2 2\nparent [3]\n"


@pytest.mark.parametrize("state", ["calling", "polling"])
def test_a_child_forked_while_grpc_is_busy_is_told_why_it_cannot_call(state):
    with Scripted(None, hang if state == "calling" else None) as server:
        assert "forked during a call or with an AsyncClient open" in fork(server, state)


@pytest.mark.full
def test_a_stream_survives_the_death_of_its_worker_inside_a_character(connect):
    with serve("--model=cl100k_base") as server:

        def generate():
            yield from (9906, 85315)
            os.kill(server.workers()[0], signal.SIGKILL)
            yield from (226, 11)

        assert "".join(connect(server.address).decode_stream(generate())) == "Hello淄,"
