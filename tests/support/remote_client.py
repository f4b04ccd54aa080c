"""Runs one action through the Remote Execution API, and fetches its outputs: `remote_client.py ADDRESS JSON`.

It runs in the engines' own venv. `bgd execute` does the same, but takes minutes to install.
"""

import hashlib
import json
import sys
from pathlib import Path

import grpc
from buildgrid._protos.build.bazel.remote.execution.v2 import remote_execution_pb2 as api
from buildgrid._protos.build.bazel.remote.execution.v2 import remote_execution_pb2_grpc as services

TIMEOUT = 120

channel = grpc.insecure_channel(sys.argv[1])
storage = services.ContentAddressableStorageStub(channel)
request = json.loads(sys.argv[2])


def upload(content):
    digest = api.Digest(hash=hashlib.sha256(content).hexdigest(), size_bytes=len(content))
    storage.BatchUpdateBlobs(api.BatchUpdateBlobsRequest(requests=[{"digest": digest, "data": content}]), TIMEOUT)
    return digest


def download(digest):
    if not digest.size_bytes:
        return b""
    return storage.BatchReadBlobs(api.BatchReadBlobsRequest(digests=[digest]), TIMEOUT).responses[0].data


def upload_tree(directory):
    entries = sorted(directory.iterdir())
    files = [{"name": path.name, "digest": upload(path.read_bytes())} for path in entries if path.is_file()]
    folders = [{"name": path.name, "digest": upload_tree(path)} for path in entries if path.is_dir()]
    return upload(api.Directory(files=files, directories=folders).SerializeToString())


command = api.Command(
    arguments=request["argv"], output_paths=sorted(request["outputs"]), working_directory=request["directory"]
)
action = api.Action(
    command_digest=upload(command.SerializeToString()),
    input_root_digest=upload_tree(Path(request["inputs"])),
    do_not_cache=True,
)
execution = api.ExecuteRequest(action_digest=upload(action.SerializeToString()), skip_cache_lookup=True)
*_, operation = services.ExecutionStub(channel).Execute(execution, TIMEOUT)
response = api.ExecuteResponse()
operation.response.Unpack(response)
for output in response.result.output_files:
    path = Path(request["into"], output.path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(download(output.digest))
sys.stderr.buffer.write(response.result.stderr_raw or download(response.result.stderr_digest))
sys.exit(response.status.message or response.result.exit_code)
