#include "rpc/rpc.h"

#include <absl/synchronization/mutex.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>
#include <sys/eventfd.h>

#include <array>
#include <atomic>
#include <cerrno>

namespace gputend::rpc {
namespace {

// gRPC starts its threads with its first user and stops them with its last. One permanent user avoids that.
Result<> keep_library_running() {
  static std::atomic<bool> started = false;
  if (started) return {};
  // gRPC aborts if it cannot open its first descriptors, so we make sure that there are some to spare.
  for (std::array<Fd, 8> spares; auto& spare : spares) {
    spare = Fd(::eventfd(0, EFD_CLOEXEC));
    if (!spare) return fail_system(errno, "cannot start gRPC");
  }
  // Debian's Abseil is built to trace the order of all locks, and to abort at a mere suspicion.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  grpc_init();
  started = true;
  return {};
}

}  // namespace

Result<std::shared_ptr<grpc::Channel>> dial(const Path& socket) {
  GPUTEND_TRY(keep_library_running());
  grpc::ChannelArguments arguments;
  // From gRPC 1.57 the default is the socket's path, which strict servers refuse (grpc/grpc issue 34305).
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetMaxReceiveMessageSize(static_cast<int>(16 * kMebibyte));
  return grpc::CreateCustomChannel("unix:" + socket.string(), grpc::InsecureChannelCredentials(), arguments);
}

std::unique_ptr<grpc::ClientContext> within(Duration timeout) {
  auto context = std::make_unique<grpc::ClientContext>();
  context->set_deadline(std::chrono::system_clock::now() + timeout);
  return context;
}

void ShutDown::operator()(grpc::Server* server) const {
  server->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(100));
  delete server;
}

Result<Server> serve(const Path& socket, grpc::Service& service,
                     std::initializer_list<grpc::Service*> others) {
  GPUTEND_TRY(keep_library_running());
  grpc::ServerBuilder builder;
  builder.AddListeningPort("unix:" + socket.string(), grpc::InsecureServerCredentials());
  builder.RegisterService(&service);
  for (auto* const other : others) builder.RegisterService(other);
  Server server(builder.BuildAndStart().release());
  if (!server) return fail("cannot listen on {}", socket.string());
  return server;
}

Server start_server(grpc::Service& service) {
  if (!keep_library_running()) return nullptr;
  return Server(grpc::ServerBuilder().RegisterService(&service).BuildAndStart().release());
}

}  // namespace gputend::rpc
