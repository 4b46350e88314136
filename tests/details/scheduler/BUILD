load("//tools/build:rules.bzl", "weft_test")

weft_test(
    name = "scheduler_test",
    srcs = [
        "allocation_counter.cc",
        "graphs.h",
        "host_tasks_test.cc",
        "stream_tasks_test.cc",
    ],
    deps = [
        "//details/scheduler",
        "//platform:backends",
        "//tests/support",
    ],
)
