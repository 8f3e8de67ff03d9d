#include "base/sockets.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>

namespace gputend {
namespace {

// Nothing if the path is too long.
std::optional<sockaddr_un> address_of(const Path& socket) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  if (socket.native().size() >= sizeof address.sun_path) return std::nullopt;
  socket.native().copy(address.sun_path, sizeof address.sun_path);
  return address;
}

Fd knock(const Path& socket) {
  const auto address = address_of(socket);
  if (!address) return {};
  Fd probe(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  // EAGAIN means that there is a listener, and that its backlog is full.
  const bool answered =
      ::connect(probe.get(), reinterpret_cast<const sockaddr*>(&*address), sizeof *address) == 0 ||
      errno == EAGAIN;
  return answered ? std::move(probe) : Fd();
}

}  // namespace

bool is_listening(const Path& socket) { return static_cast<bool>(knock(socket)); }

std::optional<int> listener_of(const Path& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(knock(socket).get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.pid <= 0)
    return std::nullopt;
  return peer.pid;
}

Result<Fd> listen_privately(const Path& socket) {
  const auto address = address_of(socket);
  if (!address) return fail_system(ENAMETOOLONG, "cannot listen on {}", socket.string());
  if (is_listening(socket)) return fail("another program is serving {}", socket.string());
  std::error_code ignored;
  if (std::filesystem::is_socket(socket, ignored)) ::unlink(socket.c_str());
  if (present(socket)) return fail("cannot listen on {}: a file is in the way", socket.string());
  Fd listener(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  // The file takes the socket's mode, so it is private from the start.
  if (!listener || ::fchmod(listener.get(), 0600) != 0 ||
      ::bind(listener.get(), reinterpret_cast<const sockaddr*>(&*address), sizeof *address) != 0 ||
      ::listen(listener.get(), SOMAXCONN) != 0)
    return fail_system(errno, "cannot listen on {}", socket.string());
  return listener;
}

}  // namespace gputend
