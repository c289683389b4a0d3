"""Models turn one piece of text into tokens. `model` picks among them."""
