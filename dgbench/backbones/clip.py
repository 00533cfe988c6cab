"""CLIP (Radford et al., ICML 2021), loaded by open_clip.

The image tower runs as timm's ViT, whose layers have the same names under every release of open_clip.
"""

import copy
import logging
import os
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from timm.models.vision_transformer import VisionTransformer, checkpoint_filter_fn
from torch import Tensor, nn

from dgbench.errors import UserError, describe, require, require_extra, some


class Source(NamedTuple):
    model: str
    weights: str  # open_clip's tag, a file, or nothing for random ones
    changed: int  # when that file was written, so that a new one is not taken from memory


def source_of(model: str, pretrained: str, weights: str | None) -> Source:
    return Source(model, weights, os.stat(weights).st_mtime_ns) if weights else Source(model, pretrained, 0)


def _open_clip() -> Any:
    require_extra("open_clip", "clip", "a CLIP backbone")
    import open_clip

    return open_clip


def image_tower(model: str, pretrained: str, weights: str | None, image_size: int, blank: bool = False) -> nn.Module:
    """Its features are the embeddings that the text tower's are compared with."""
    if blank:
        return _architecture(model, image_size)
    return copy.deepcopy(_loaded_tower(source_of(model, pretrained, weights), image_size))


def _architecture(model: str, image_size: int, initialised: bool = True) -> VisionTransformer:
    config = _open_clip().get_model_config(model)
    require(config and model.startswith("ViT-"), f"open_clip has no ViT named '{model}'; see open_clip.list_models()")
    vision = config["vision_cfg"]
    require(
        vision.keys() <= {"image_size", "patch_size", "width", "layers", "head_width", "mlp_ratio"},
        f"{model} is not built as OpenAI's CLIP is; take its image tower from timm, with backbone=NAME",
    )
    require(image_size >= vision["patch_size"], f"{model} needs a dataset.image_size of {vision['patch_size']} or more")
    net = VisionTransformer(
        img_size=image_size,
        patch_size=vision["patch_size"],
        embed_dim=vision["width"],
        depth=vision["layers"],
        num_heads=vision["width"] // vision.get("head_width", 64),
        mlp_ratio=vision.get("mlp_ratio", 4.0),
        num_classes=config["embed_dim"],
        pre_norm=True,
        norm_layer=nn.LayerNorm,
        act_layer="quick_gelu" if config.get("quick_gelu") else "gelu",
        weight_init="" if initialised else "skip",
    )
    net.head = nn.Linear(vision["width"], config["embed_dim"], bias=False)
    return net


@lru_cache(maxsize=1)
def _loaded_tower(source: Source, image_size: int) -> nn.Module:
    net = _architecture(source.model, image_size, initialised=False)
    weights = checkpoint_filter_fn(_both_towers(source).state_dict(), net)  # this resizes the position embedding
    del weights["head.bias"]
    net.load_state_dict(weights)
    return net


@lru_cache(maxsize=1)
def _both_towers(source: Source) -> Any:
    open_clip = _open_clip()
    logging.disable(logging.ERROR)  # it logs a failure before it raises it
    try:
        with torch.random.fork_rng([]):  # the first run in a process must draw what the others draw
            torch.default_generator.manual_seed(0)
            return open_clip.create_model(source.model, pretrained=source.weights or None).eval()
    except Exception as error:
        raise UserError(
            f"cannot get the weights of {source.model} from {source.weights} ({describe(error)[:200]}); "
            "give a local file with backbone.weights=FILE"
        ) from error
    finally:
        logging.disable(logging.NOTSET)


@lru_cache(maxsize=8)
@torch.no_grad()
def text_weights(source: Source, prompts: tuple[str, ...]) -> Tensor:
    """[prompt, feature]: unit embeddings, times the model's logit scale."""
    tokens = _open_clip().get_tokenizer(source.model)(list(prompts))
    _, kind, counts = tokens.unique(dim=0, return_inverse=True, return_counts=True)
    alike = [prompt for prompt, count in zip(prompts, counts[kind], strict=True) if count > 1]
    require(not alike, f"CLIP reads {tokens.shape[1]} tokens, and in those these prompts are alike: {some(alike, 2)}")
    clip = _both_towers(source)
    return torch.cat([clip.encode_text(part, normalize=True) for part in tokens.split(64)]) * clip.logit_scale.exp()
