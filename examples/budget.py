"""A chat in the terminal that never overflows its budget: each request is fitted, then sent.

    python examples/budget.py --model gpt-4o --budget 8000 --reserve 1000

Needs a tokend server, the `openai` package and OPENAI_API_KEY. Each line of input is a message.
"""

import argparse
import sys

from openai import OpenAI

from tokend_client import Client


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--server", default="localhost:50051")
    parser.add_argument("--model", default="gpt-4o")
    parser.add_argument("--budget", type=int, default=8000, help="tokens for prompt and reply")
    parser.add_argument("--reserve", type=int, default=1000, help="tokens for the reply")
    options = parser.parse_args()

    history = [{"role": "system", "content": "You are a concise assistant."}]
    with Client(options.server) as tokend, OpenAI() as openai:
        for line in sys.stdin:
            history.append({"role": "user", "content": line.strip()})
            fitted = tokend.fit_chat(
                budget=options.budget,
                reserve=options.reserve,
                shorten="both",
                # The rest is what you would pass to `create`.
                model=options.model,
                messages=history,
                max_completion_tokens=options.reserve,
            )
            completion = openai.chat.completions.create(**fitted.request)
            reply = completion.choices[0].message.content or ""
            history.append({"role": "assistant", "content": reply})
            print(reply)
            print(
                f"[at most {fitted.max_token_count} prompt tokens, "
                f"{len(fitted.dropped_indices)} messages left out]",
                file=sys.stderr,
            )


if __name__ == "__main__":
    main()
