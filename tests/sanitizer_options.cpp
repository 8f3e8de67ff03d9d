// A sanitizer exits with 1 by default, which tests would take for "a GPU is unhealthy". This is compiled in
// because many tests, and gputend-hook, start the program without an environment. The fake nvidia-smi gets
// the driver's library preloaded, which AddressSanitizer would refuse.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming, misc-use-internal-linkage)
extern "C" const char* __asan_default_options() { return "exitcode=86:verify_asan_link_order=0"; }
extern "C" const char* __ubsan_default_options() { return "exitcode=86"; }
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming, misc-use-internal-linkage)
