#pragma once

#include <thread>

#include "rpc/rpc.h"

namespace gputend::rpc {

// Serves on a socket to which only our own user may connect. gRPC starts with the first client, so a socket
// that nobody uses costs one thread. Destroying it removes the socket.
class PrivateServer {
 public:
  // The listener comes from listen_privately(socket). The service must outlive the server.
  PrivateServer(Fd listener, Path socket, grpc::Service& service);
  PrivateServer(const PrivateServer&) = delete;
  PrivateServer& operator=(const PrivateServer&) = delete;
  ~PrivateServer();

 private:
  void accept_clients(const std::stop_token& stop, grpc::Service& service) const;

  Fd listener_;
  Path socket_;
  std::jthread thread_;
};

}  // namespace gputend::rpc
