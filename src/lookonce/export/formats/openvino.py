"""Export to a folder with OpenVINO's own files. It states its graph, so that lookonce can run it as it runs weights."""

import json
from pathlib import Path

from lookonce.export.formats.format import ExportFormat, make_folder
from lookonce.export.job import ExportJob
from lookonce.export.onnx_model import onnx_model
from lookonce.network.serialisation import graph_to_json


def write(folder: Path, job: ExportJob) -> Path:
    from lookonce.backends.openvino.library import openvino
    from lookonce.engines.openvino import read_model

    graph = {} if job.weights.custom_blocks else {"graph": json.dumps(graph_to_json(job.weights.graph))}
    make_folder(folder, job.metadata(**graph))
    model = read_model(onnx_model(job, half=False, requantises_moves=False).SerializeToString())
    openvino.save_model(model, file := folder / f"{job.stem}.xml", compress_to_fp16=job.options.half)
    return file


FORMAT = ExportFormat("openvino", "_openvino_model", write, packages=("openvino",))
