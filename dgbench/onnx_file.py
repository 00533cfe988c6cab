"""A model as an ONNX file, which is checked against the model before it is written."""

import logging
import warnings
from pathlib import Path

import torch

from dgbench.backbones.wrapper import Backbone, plain_call
from dgbench.deployed import Model
from dgbench.errors import UserError, describe, require
from dgbench.files import write_bytes

INPUT, OUTPUT = "images", "logits"


def save_onnx(model: Model, path: Path, metadata: dict[str, str]) -> None:
    import onnx
    import onnxruntime

    for module in model.modules():
        if isinstance(module, Backbone):
            module.call = plain_call
    random, shape = torch.Generator().manual_seed(0), (3, model.size, model.size)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    onnxruntime.set_default_logger_severity(3)  # errors
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                model,
                (torch.rand(2, *shape, generator=random),),
                input_names=[INPUT],
                output_names=[OUTPUT],
                dynamic_shapes=[{0: torch.export.Dim("image")}],
                dynamo=True,
                verbose=False,
            )
        assert program is not None
        graph = program.model_proto
        for node in graph.graph.node:
            del node.metadata_props[:]  # stack traces, with this machine's paths
        onnx.helper.set_model_props(graph, metadata)
        session = onnxruntime.InferenceSession(data := graph.SerializeToString())
        batches = [torch.rand(images, *shape, generator=random) for images in (1, 17)]
        results = [torch.from_numpy(session.run(None, {INPUT: x.numpy()})[0]) for x in batches]
    except Exception as error:
        raise UserError(f"this model has no ONNX form ({describe(error)[:200]}); export it as .safetensors") from error
    with torch.no_grad():
        agree = all(torch.allclose(y, model(x), rtol=1e-3, atol=1e-3) for x, y in zip(batches, results, strict=True))
    require(agree, "this model's ONNX form gives other logits; export it as .safetensors")
    write_bytes(path, data)
