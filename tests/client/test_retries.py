import time

import pytest

import tokend_client
from tests.client.scripted import Scripted, fail, hang


@pytest.mark.parametrize("code", ["UNAVAILABLE", "CANCELLED"])
def test_a_call_that_no_server_took_is_repeated(connect, code):
    with Scripted(fail(code), fail(code), fail(code)) as server:
        assert connect(server.address).count("four") == 4
    assert len(server.requests) == 4


def test_an_overload_is_retried_after_the_pause_that_it_asks_for(connect):
    with Scripted(fail("RESOURCE_EXHAUSTED", pushback_ms=200)) as server:
        start = time.monotonic()
        assert connect(server.address).count("four") == 4
        assert time.monotonic() - start >= 0.2


def test_a_pause_past_the_deadline_is_not_waited_for(connect):
    with (
        Scripted(fail("RESOURCE_EXHAUSTED", pushback_ms=3_600_000)) as server,
        pytest.raises(tokend_client.Overloaded),
    ):
        connect(server.address).count("four")


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("RESOURCE_EXHAUSTED", tokend_client.TooLarge),
        ("INVALID_ARGUMENT", tokend_client.InvalidRequest),
        ("NOT_FOUND", tokend_client.ModelNotFound),
        ("UNAUTHENTICATED", tokend_client.Unauthenticated),
        ("INTERNAL", tokend_client.Error),
    ],
)
def test_other_failures_are_raised_at_once_with_their_cause(connect, code, error):
    with Scripted(fail(code)) as server, pytest.raises(error, match=f"^scripted {code}$") as raised:
        connect(server.address).count("four")
    assert raised.type is error
    assert len(server.requests) == 1


def test_retries_can_be_limited(connect):
    with Scripted(*[fail("UNAVAILABLE")] * 9) as server, pytest.raises(tokend_client.Unavailable):
        connect(server.address, retries=2).count("four")
    assert len(server.requests) == 3


def test_a_silent_server_meets_the_deadline(connect):
    with Scripted(hang, hang) as server:
        with pytest.raises(tokend_client.DeadlineExceeded):
            connect(server.address).count("four", timeout=0.1)
        with pytest.raises(tokend_client.DeadlineExceeded):
            list(connect(server.address, timeout=0.1).decode_stream([97]))


def test_a_call_may_go_without_a_deadline(connect):
    with Scripted() as server:
        assert connect(server.address).count("four", timeout=float("inf")) == 4


def test_a_broken_stream_goes_on_with_what_was_answered_as_its_prompt(connect):
    with Scripted(None, None, fail("UNAVAILABLE")) as server:
        pieces = connect(server.address).decode_stream([97, [98, 99], 100, 101], prompt=[1])
        assert list(pieces) == ["a", "bc", "d", "e"]
    resumed = server.requests[3]
    assert (resumed.model, resumed.prompt_ids, resumed.ids) == ("gpt-4", [1, 97, 98, 99], [100])


def test_an_error_in_the_callers_iterator_reaches_the_caller(connect):
    with Scripted() as server, pytest.raises(ZeroDivisionError):
        list(connect(server.address).decode_stream(97 // n for n in (1, 0)))
