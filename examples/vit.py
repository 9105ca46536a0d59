"""ViT's pretrained patch embedding on a photograph, with `jaxpack.pack` making the patches.

uv run --group examples python examples/vit.py [PHOTO] [--output vit_gradient.png]
"""

from __future__ import annotations

import argparse
import functools
import pathlib
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import skimage.data
from huggingface_hub import hf_hub_download
from paired_timing import milliseconds
from PIL import Image, ImageOps
from safetensors import safe_open

import jaxpack

MODEL = "google/vit-base-patch16-224"
SIZE, PATCH = 224, 16

Patchify = Callable[[jax.Array], jax.Array]


def with_jaxpack(image: jax.Array) -> jax.Array:
    # Tiling the channels too puts them inside the patch: (row, column, channel).
    return jaxpack.pack(image, (0, 1, 2), (PATCH, PATCH, 3))


def by_hand(image: jax.Array) -> jax.Array:
    split = image.reshape(SIZE // PATCH, PATCH, SIZE // PATCH, PATCH, 1, 3)
    return split.transpose(0, 2, 4, 1, 3, 5)


def normalised(pixels: jax.Array) -> jax.Array:
    return pixels.astype(jnp.float32) / 127.5 - 1


def embed(patchify: Patchify, image: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
    patches = normalised(patchify(image).reshape(-1, PATCH * PATCH * 3))
    return jnp.dot(patches, kernel.reshape(-1, len(bias)), precision="highest") + bias


def convolve(image: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
    """The embedding as the model defines it."""
    features = jax.lax.conv_general_dilated(
        normalised(image)[None],
        kernel,
        (PATCH, PATCH),
        "VALID",
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        precision="highest",
    )
    return features.reshape(-1, len(bias)) + bias


def load_weights() -> tuple[jax.Array, jax.Array]:
    prefix = "vit.embeddings.patch_embeddings.projection"
    with safe_open(hf_hub_download(MODEL, "model.safetensors"), "numpy") as weights:
        kernel, bias = (weights.get_tensor(f"{prefix}.{name}") for name in ("weight", "bias"))
    return jnp.asarray(kernel.transpose(2, 3, 1, 0)), jnp.asarray(bias)


def load_photo(path: pathlib.Path | None) -> jax.Array:
    """By default NASA's portrait of Eileen Collins, which scikit-image ships."""
    photo = (
        ImageOps.exif_transpose(Image.open(path))
        if path
        else Image.fromarray(skimage.data.astronaut())
    )
    return jnp.asarray(photo.convert("RGB").resize((SIZE, SIZE), Image.Resampling.BILINEAR))


def print_speeds(
    title: str, ours: Callable[[], jax.Array], theirs: Callable[[], jax.Array]
) -> None:
    fast, slow = milliseconds(ours, theirs)
    print(f"{title}: jaxpack {fast:.3f} ms, hand-written {slow:.3f} ms, speed-up {slow / fast:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photo", nargs="?", type=pathlib.Path)
    parser.add_argument("--output", type=pathlib.Path, default=pathlib.Path("vit_gradient.png"))
    flags = parser.parse_args()
    if flags.photo and flags.output.resolve() == flags.photo.resolve():
        parser.error(f"--output {flags.output} would overwrite the photo. Name another file.")
    try:
        image = load_photo(flags.photo)
    except OSError as error:
        parser.error(f"cannot read the photo: {error}")
    kernel, bias = load_weights()

    ours, theirs = (jax.jit(functools.partial(embed, f)) for f in (with_jaxpack, by_hand))
    embedding, expected = ours(image, kernel, bias), convolve(image, kernel, bias)
    np.testing.assert_allclose(embedding, expected, atol=1e-3)
    gap = abs(embedding - expected).max()
    print(f"embedding {embedding.shape} matches the convolution to {gap:.1e}")
    print("native kernel used:", "jaxpack_copy" in ours.lower(image, kernel, bias).as_text())

    energy = jax.jit(jax.grad(lambda pixels: jnp.sum(ours(pixels, kernel, bias) ** 2)))
    gradient = np.asarray(energy(image.astype(jnp.float32)))
    shades = np.clip(128 + 127 * gradient / np.percentile(abs(gradient), 99), 0, 255)
    try:
        Image.fromarray(shades.astype(np.uint8)).save(flags.output)
    except (OSError, ValueError) as error:
        parser.error(f"cannot write --output {flags.output}: {error}")
    print("gradient with respect to the pixels saved to", flags.output)

    print_speeds(
        "patches", *(functools.partial(jax.jit(f), image) for f in (with_jaxpack, by_hand))
    )
    print_speeds("embedding", *(functools.partial(f, image, kernel, bias) for f in (ours, theirs)))


if __name__ == "__main__":
    main()
