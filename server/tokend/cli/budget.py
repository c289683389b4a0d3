"""The commands that count chat requests, and make chats and texts fit a budget."""

from typing import Any, get_args

import click

from tokend.cli.connection import with_client
from tokend.cli.files import (
    file_argument,
    json_option,
    read_data,
    read_text,
    write,
    write_json,
    write_table,
)
from tokend.cli.tokens import add_special_option
from tokend_client import Client
from tokend_client.values import Keep, Unit

_KEEP = click.Choice(get_args(Keep))
_budget_option = click.option(
    "--max-tokens", type=click.IntRange(1), required=True, help="The budget."
)
_unit_option = click.option(
    "--unit", type=click.Choice(get_args(Unit)), default="code_points", help="What positions count."
)
_images_option = click.option(
    "--image-size",
    "image_sizes",
    type=(str, int, int),
    multiple=True,
    metavar="URL WIDTH HEIGHT",
    callback=lambda _, __, sizes: {url: (width, height) for url, width, height in sizes},
    help="The size of an image that the request names. May be repeated.",
)


@click.command()
@file_argument
@click.option("--ids", is_flag=True, help="Print the prompt's ids, for a model with a template.")
@click.option("--breakdown", is_flag=True, help="Print the share of each part of the request.")
@_images_option
@json_option
@with_client
def count_chat(
    client: Client, file: str, ids: bool, breakdown: bool, as_json: bool, **how: Any
) -> None:
    """Count the prompt of the Chat Completions or Responses body in FILE, or standard input."""
    size = client.count_chat(read_data(file), tokenizer=client.model, return_ids=ids, **how)
    if as_json:
        write_json(size)
        return
    if ids:
        write(" ".join(map(str, size.ids)) + "\n")
    elif breakdown:
        parts = {f"message {i}": tokens for i, tokens in enumerate(size.message_token_counts)}
        parts |= {"tools": size.tools_token_count, "format": size.format_token_count}
        parts |= {"other": size.other_token_count, "total": size.token_count}
        write_table(["part", "tokens"], list(parts.items()))
    else:
        write(f"{size.token_count}\n")
    if not size.exact:
        click.echo(
            f"At most {size.max_token_count}. Not exact: {'; '.join(size.caveats)}.", err=True
        )


@click.command()
@file_argument
@_budget_option
@click.option("--reserve", type=click.IntRange(0), default=0, help="Tokens to leave for the reply.")
@click.option("--shorten", type=_KEEP, help="If need be, keep this part of the longest message.")
@_images_option
@json_option
@with_client
def fit_chat(client: Client, file: str, max_tokens: int, as_json: bool, **how: Any) -> None:
    """Print the chat request in FILE, or standard input, less its oldest turns until it fits."""
    fitted = client.fit_chat(read_data(file), budget=max_tokens, tokenizer=client.model, **how)
    if as_json:
        write_json(fitted)
        return
    write(fitted.request_json.rstrip() + "\n")
    shortened = (
        "" if fitted.shortened_index is None else f", shortened message {fitted.shortened_index}"
    )
    dropped = len(fitted.dropped_indices)
    click.echo(
        f"At most {fitted.max_token_count} tokens. Messages dropped: {dropped}{shortened}.",
        err=True,
    )


@click.command()
@file_argument
@_budget_option
@click.option("--keep", type=_KEEP, default="start", help="The part to keep.")
@click.option("--marker", default="", help="Text to put in place of what is removed.")
@_unit_option
@add_special_option
@json_option
@with_client
def truncate(client: Client, file: str, as_json: bool, **how: Any) -> None:
    """Print as much of FILE, or of standard input, as fits a budget."""
    result = client.truncate(read_text(file), **how)
    if as_json:
        write_json(result)
    else:
        write(result.text)


@click.command()
@file_argument
@_budget_option
@click.option("--overlap-tokens", type=click.IntRange(0), default=0, help="How many to repeat.")
@_unit_option
@add_special_option
@json_option
@with_client
def chunk(client: Client, file: str, as_json: bool, **how: Any) -> None:
    """Split FILE, or standard input, at paragraphs, sentences or words into chunks that fit."""
    chunks = client.chunk(read_text(file), **how)
    if as_json:
        for each in chunks:
            write_json(each)
    else:
        rows = [(each.start, each.end, each.token_count, repr(each.text)) for each in chunks]
        write_table(["start", "end", "tokens", "text"], rows)
