"""Makes one health Check with stock grpcio: grpcio_check.py ADDRESS SERVICE SECONDS.

Prints the serving status or the error's code on one line, and the reason on the next.
"""

import sys

import grpc  # isort: skip (ruff takes it for our src/grpc)
from grpc_health.v1 import health_pb2, health_pb2_grpc


def main(address: str, service: str, seconds: str) -> None:
    with grpc.insecure_channel(address) as channel:
        check = health_pb2_grpc.HealthStub(channel).Check
        try:
            response, call = check.with_call(health_pb2.HealthCheckRequest(service=service), timeout=float(seconds))
        except grpc.RpcError as error:
            # Go's spelling of the code, as the other callers print it.
            print(error.code().name.title().replace("_", ""))
            print(error.details())
        else:
            print(health_pb2.HealthCheckResponse.ServingStatus.Name(response.status))
            print(dict(call.trailing_metadata()).get("plugprobe-reason", ""))


if __name__ == "__main__":
    main(*sys.argv[1:])
