#include "rpc/private_server.h"

#include <grpcpp/server_posix.h>
#include <sys/socket.h>
#include <unistd.h>

namespace gputend::rpc {

PrivateServer::PrivateServer(Fd listener, Path socket, grpc::Service& service)
    : listener_(std::move(listener)),
      socket_(std::move(socket)),
      thread_([this, &service](const std::stop_token& stop) { accept_clients(stop, service); }) {}

PrivateServer::~PrivateServer() { ::unlink(socket_.c_str()); }

void PrivateServer::accept_clients(const std::stop_token& stop, grpc::Service& service) const {
  const std::stop_callback end_the_wait(stop, [this] { ::shutdown(listener_.get(), SHUT_RDWR); });
  Server server;
  while (!stop.stop_requested()) {
    Fd client(::accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (client && !server) server = start_server(service);
    if (client && server) {
      grpc::AddInsecureChannelFromFd(server.get(), client.release());
    } else if (!stop.stop_requested()) {
      // We are most likely out of descriptors, and trying again at once would spin.
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
  }
}

}  // namespace gputend::rpc
