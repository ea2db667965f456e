"""Stands in front of the dev server as Temporal Cloud's edge would: TLS, a client certificate and an API key.

Usage: tls_proxy.py GRPC_HOST:PORT PORT FOLDER KEY

FOLDER has ca.pem, server.pem and server.key. Prints "ready" once it listens on 127.0.0.1:PORT.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

upstream, port, folder, key = grpc.insecure_channel(sys.argv[1]), sys.argv[2], Path(sys.argv[3]), sys.argv[4]


class Forward(grpc.GenericRpcHandler):
    def service(self, call):
        def forward(request, context):
            metadata = dict(call.invocation_metadata)
            if metadata.get("authorization") != f"Bearer {key}" or "temporal-namespace" not in metadata:
                context.abort(grpc.StatusCode.UNAUTHENTICATED, f"Request unauthorized: {metadata.get('authorization')}")
            try:
                return upstream.unary_unary(call.method)(request, timeout=min(context.time_remaining(), 60))
            except grpc.RpcError as error:
                context.set_trailing_metadata(error.trailing_metadata())
                context.abort(error.code(), error.details())

        return grpc.unary_unary_rpc_method_handler(forward)


ca, cert, private = ((folder / name).read_bytes() for name in ("ca.pem", "server.pem", "server.key"))
server = grpc.server(ThreadPoolExecutor(16), handlers=[Forward()])
server.add_secure_port(f"127.0.0.1:{port}", grpc.ssl_server_credentials([(private, cert)], ca, require_client_auth=True))
server.start()
print("ready", flush=True)
server.wait_for_termination()
