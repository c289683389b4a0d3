"""The schemes of Meta's rank files, by the files' digests, as llama-models 0.3 has them."""

from tokend.formats.openai import O200K_PATTERN
from tokend.formats.ranks import Scheme

_LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def _reserved(start: int, stop: int, group: str = "") -> list[str]:
    return [f"{group}reserved_special_token_{number}" for number in range(start, stop)]


def _scheme(pattern: str, first_id: int, names: list[str], pad: str) -> Scheme:
    special_tokens = {f"<|{name}|>": id for id, name in enumerate(names, first_id)}
    return Scheme(pattern, special_tokens, "<|begin_of_text|>", f"<|{pad}|>")


_LLAMA3 = [
    *("begin_of_text", "end_of_text", *_reserved(0, 2), "finetune_right_pad_id", "step_id"),
    *("start_header_id", "end_header_id", "eom_id", "eot_id", "python_tag", "image"),
    *_reserved(2, 246),
]
_LLAMA4 = [
    *("begin_of_text", "end_of_text", "fim_prefix", "fim_middle", "fim_suffix"),
    *("header_start", "header_end", "eom", "eot", "step", *_reserved(0, 6, "text_post_train_")),
    *("python_start", "python_end", "finetune_right_pad", *_reserved(8, 69, "text_post_train_")),
    *("image_start", "image_end", *_reserved(0, 2, "vision_")),
    *("tile_x_separator", "tile_y_separator", *_reserved(2, 6, "vision_")),
    *("image", *_reserved(6, 7, "vision_"), "patch", *_reserved(7, 1048, "vision_")),
    *(*_reserved(0, 8, "reasoning_"), "reasoning_thinking_start", "reasoning_thinking_end"),
    *_reserved(0, 904),
]

SCHEMES = {
    "82e9d31979e92ab929cd544440f129d9ecd797b69e327f80f17e1c50d5551b55": _scheme(
        _LLAMA3_PATTERN, 128000, _LLAMA3, pad="finetune_right_pad_id"
    ),
    "d0bdbaf59b0762c8c807617e2d8ea51420eb1b1de266df2495be755c8e0ed6ed": _scheme(
        O200K_PATTERN, 200000, _LLAMA4, pad="finetune_right_pad"
    ),
}
