#include "amd_health/client.h"

#include "metrics_service.grpc.pb.h"
#include "rpc/rpc.h"

namespace gputend::amd_health {
namespace {

constexpr auto kTimeout = std::chrono::seconds(10);

Result<> check(const grpc::Status& status, const Path& socket) {
  if (status.ok()) return {};
  if (status.error_code() == grpc::StatusCode::INVALID_ARGUMENT)
    return fail("cannot inject: {}", status.error_message());
  return fail("cannot reach the agent on {}: {}", socket.string(), status.error_message());
}

}  // namespace

Result<std::vector<GpuHealth>> list(const Path& socket) {
  const auto channel = rpc::dial(socket);
  GPUTEND_TRY(channel);
  metricssvc::GpuStateResponse reply;
  GPUTEND_TRY(check(metricssvc::MetricsService::Stub(*channel).List(rpc::within(kTimeout).get(), {}, &reply),
                    socket));
  std::vector<GpuHealth> gpus;
  for (const auto& state : reply.states()) {
    gpus.push_back({state.id(),
                    state.uuid(),
                    state.health(),
                    {state.workloads().begin(), state.workloads().end()},
                    state.device()});
  }
  return gpus;
}

Result<> inject(const Path& socket, const Injection& injection) {
  const auto channel = rpc::dial(socket);
  GPUTEND_TRY(channel);
  metricssvc::GpuErrorRequest request;
  request.set_id(injection.id);
  request.mutable_fields()->Add(injection.fields.begin(), injection.fields.end());
  request.mutable_counts()->Add(injection.counts.begin(), injection.counts.end());
  metricssvc::GpuErrorResponse reply;
  return check(
      metricssvc::MetricsService::Stub(*channel).SetError(rpc::within(kTimeout).get(), request, &reply),
      socket);
}

}  // namespace gputend::amd_health
