genrule(
    name = "version_script",
    srcs = [
        "exports.lds",
        "//platform:version.h",
    ],
    outs = ["libweft.lds"],
    cmd = """
        version=$$(grep -oP 'WEFT_VERSION "\\K[^"]+' $(location //platform:version.h))
        sed "s/@VERSION@/$$version/" $(location exports.lds) >$@
    """,
    visibility = ["//:__pkg__"],
)
