filegroup(
    name = "data",
    srcs = [
        "cnn.onnx",
        "test-images-idx3-ubyte.gz",
        "test-labels-idx1-ubyte.gz",
        "train-images-idx3-ubyte.gz",
        "train-labels-idx1-ubyte.gz",
    ],
    visibility = ["//visibility:public"],
)
