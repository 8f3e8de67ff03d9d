#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <grpcpp/server.h>

#include <memory>

#include "base/files.h"
#include "base/time.h"

// gRPC over Unix sockets, which is all that the kubelet speaks.
namespace gputend::rpc {

// A new channel has no reconnection back-off to wait out, so make one for each attempt.
Result<std::shared_ptr<grpc::Channel>> dial(const Path& socket);

std::unique_ptr<grpc::ClientContext> within(Duration timeout);

// Destroying it cancels calls in progress, waits for their handlers to return and removes the socket.
struct ShutDown {
  void operator()(grpc::Server* server) const;
};
using Server = std::unique_ptr<grpc::Server, ShutDown>;

// A service must outlive the server and cannot be served again.
Result<Server> serve(const Path& socket, grpc::Service& service,
                     std::initializer_list<grpc::Service*> others = {});

// The same without a socket, for connections that the caller accepts. Null if gRPC cannot start it.
Server start_server(grpc::Service& service);

}  // namespace gputend::rpc
