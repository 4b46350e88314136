"""Prints exports.lds: a symbol for all that the public headers leave to the library.

Reads clang's JSON dump of those headers on standard input; see tools/lint.
"""

import json
import re
import sys
from collections.abc import Iterator
from typing import Any

Node = dict[str, Any]

HEADING = """\
/* The symbols that libweft.so exports. `tools/lint --fix --only exports` writes
   this from the public headers. A line that goes away breaks programs.

   Those of C++ have the release for their version, so that a program built for
   another fails to start, and does not misread a struct. */
"""
FUNCTIONS = {"FunctionDecl", "CXXMethodDecl", "CXXConstructorDecl", "CXXDestructorDecl"}


def parse(dump: str) -> Iterator[Node]:
    """Yields the declarations of a dump, which follow each other without commas."""
    decoder = json.JSONDecoder()
    end = 0
    while (start := dump.find("{", end)) >= 0:
        node, end = decoder.raw_decode(dump, start)
        yield node


def walk(node: Node) -> Iterator[Node]:
    yield node
    for child in node.get("inner", []):
        yield from walk(child)


def is_left_to_library(node: Node) -> bool:
    defined_here = {"isImplicit", "explicitlyDefaulted", "explicitlyDeleted", "pure"}
    has_body = any(
        child.get("kind") in ("CompoundStmt", "CXXTryStmt")
        for child in node.get("inner", [])
    )
    return node["kind"] in FUNCTIONS and not has_body and not defined_here & node.keys()


def symbols(node: Node, scope: list[str]) -> Iterator[tuple[str, str]]:
    """Yields the qualified name and the pattern of each symbol under `node`."""
    path = [*scope, node.get("name", "")]
    mangled_scope = "".join(f"{len(name)}{name}" for name in scope)
    if is_left_to_library(node):
        # A constructor or a destructor has a symbol for each way to call it.
        pattern = re.sub(f"^(_ZN{mangled_scope}[CD])1", r"\1?", node["mangledName"])
        yield "::".join(path), pattern
    if node.get("definitionData", {}).get("isPolymorphic"):
        yield "::".join(path), f"_ZT?N{mangled_scope}{len(path[-1])}{path[-1]}E"
    if node["kind"] not in ("NamespaceDecl", "CXXRecordDecl"):
        return

    # Only the class's own inline code can need a private method.
    used = {each.get("referencedMemberDecl") for each in walk(node)}
    is_private = node.get("tagUsed") == "class"
    for child in node.get("inner", []):
        if child["kind"] == "AccessSpecDecl":
            is_private = child["access"] == "private"
        elif not is_private or child["id"] in used or child.get("virtual"):
            yield from symbols(child, path)


def print_version(version: str, found: list[tuple[str, str]], ending: str = "") -> None:
    print(f"{version} {{\n  global:")
    previous = ""
    for name, pattern in found:
        if name not in (previous, pattern):
            print(f"    /* {name} */")
        print(f"    {pattern};")
        previous = name
    print(f"{ending}}};")


def main() -> None:
    nodes = parse(sys.stdin.read())
    found = sorted({each for node in nodes for each in symbols(node, [])})
    print(HEADING, end="")
    print_version("WEFT_C", [each for each in found if "::" not in each[0]])
    cpp = [each for each in found if "::" in each[0]]
    print_version("WEFT_CXX_@VERSION@", cpp, "  local:\n    *;\n")


if __name__ == "__main__":
    main()
