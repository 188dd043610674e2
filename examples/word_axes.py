"""Find readable axes in the word embeddings of a small language model.

    python examples/word_axes.py [--axes 100] [--output FOLDER]

It needs huggingface_hub and safetensors, and downloads all-MiniLM-L6-v2 (90 MB, Apache 2.0) once.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import safe_open

from fastica_jit import fastica

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
N_SHOWN, WORDS_EACH = 8, 4


def whole_words() -> tuple[np.ndarray, np.ndarray]:
    """The tokens that are plain words, and their vectors as rows."""
    tokens = Path(hf_hub_download(MODEL, "vocab.txt")).read_text("utf-8").split("\n")
    with safe_open(hf_hub_download(MODEL, "model.safetensors"), "np") as weights:
        vectors = weights.get_tensor("embeddings.word_embeddings.weight")
    kept = [number for number, token in enumerate(tokens) if token.isascii() and token.isalpha()]
    return np.array(tokens)[kept], vectors[kept]


def draw(words: np.ndarray, coordinates: dict[str, np.ndarray], path: Path) -> None:
    figure, panels = plt.subplots(1, 2, figsize=(9, 6.5), layout="constrained")
    for panel, (title, values) in zip(panels, coordinates.items()):
        top = np.argsort(-values, axis=0)[:WORDS_EACH].T.ravel()
        image = panel.imshow(values[top], cmap="RdBu_r", vmin=-12, vmax=12, aspect="auto")
        panel.set_yticks(range(len(top)), words[top], parse_math=False)
        panel.set(title=title, xticks=[])
    figure.colorbar(image, label="standard deviations")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description="Find readable axes in word embeddings.")
    parser.add_argument("--axes", type=int, default=100)
    parser.add_argument("--output", type=Path, default=Path("output"))
    arguments = parser.parse_args()
    words, vectors = whole_words()

    result = fastica(vectors, arguments.axes, sign="skew")  # an axis has its meaning in its long tail
    sources = result.transform(vectors)
    clearest = np.argsort(-np.mean(sources**3, axis=0))
    for axis in clearest:
        print(f"axis {axis:3}: {', '.join(words[np.argsort(-sources[:, axis])[:6]])}")

    principal = result.whitening.transform(vectors)[:, :N_SHOWN]
    shown = {
        "The first principal axes": principal,
        "The most skewed ICA axes": sources[:, clearest[:N_SHOWN]],
    }
    arguments.output.mkdir(parents=True, exist_ok=True)
    draw(words, shown, arguments.output / "word_axes.png")


if __name__ == "__main__":
    main()
