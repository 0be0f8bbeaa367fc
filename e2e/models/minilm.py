"""Serves all-MiniLM-L6-v2 as an OpenAI-compatible embeddings endpoint on loopback, and prints its URL.

`scripts/tools.sh minilm` installs the model, and the `minilm-python` to run this with.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Lock

import numpy
import onnxruntime
import tokenizers

MODEL = Path(sys.prefix) / "model"
MAX_TOKENS = 256


class Model:
    def __init__(self) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(str(MODEL / "onnx/model_quantized.onnx"), options)
        tokenizer = tokenizers.Tokenizer.from_file(MODEL / "tokenizer.json")
        tokenizer.padding = None
        tokenizer.truncation = tokenizers.Truncation(max_length=MAX_TOKENS)
        self.tokenizer = tokenizer.compile()
        self.busy = Lock()

    def embed(self, text: str) -> list[float]:
        with self.busy:
            ids = numpy.array([self.tokenizer.encode(text).ids], dtype=numpy.int64)
            inputs = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
            mean = self.session.run(None, inputs)[0][0].mean(axis=0)
        return [float(value) for value in mean / numpy.linalg.norm(mean)]


class Handler(BaseHTTPRequestHandler):
    model = Model()

    def do_POST(self) -> None:
        if self.path != "/v1/embeddings":
            self.send_error(404)
            return
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        data = [{"index": index, "embedding": self.model.embed(text)} for index, text in enumerate(request["input"])]
        body = json.dumps({"object": "list", "model": request["model"], "data": data}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not worth a line each."""


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
    server.serve_forever()
