"""The conda packages behind the built binaries: their libraries, licences and pins."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

# Their code is compiled into weft.
HEADER_ONLY = ("dlpack", "eigen", "mpich", "nlohmann_json")

# Any later version will do. The others promise no stable ABI.
RUNTIMES = ("libgcc", "libstdcxx", "libzlib")


@dataclass(frozen=True, order=True)
class Package:
    name: str
    version: str
    build: str
    license: str
    download: Path  # Where the installer unpacked it.
    files: frozenset[Path]

    def pin(self) -> str:
        if self.name in RUNTIMES:
            return f"{self.name} >={self.version.split('.')[0]}"
        # oneDNN has a build for each way to get threads.
        variant = " threadpool*" if self.build.startswith("threadpool") else ""
        return f"{self.name} =={self.version}{variant}"

    def copy_licenses(self, folder: Path) -> None:
        target = folder / self.name
        if (self.download / "info/licenses").is_dir():
            shutil.copytree(self.download / "info/licenses", target)
            return
        texts = [file for file in self.files if "licenses" in file.parts]
        if not texts:
            sys.exit(
                f"weft: the licence of {self.name} is gone from {self.download}; "
                "delete weft's cache folder, so that it is installed again"
            )
        target.mkdir(parents=True)
        for text in texts:
            shutil.copy(text, target)


class Environment:
    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        self.packages = []
        for path in (prefix / "conda-meta").glob("*.json"):
            record = json.loads(path.read_text())
            self.packages.append(
                Package(
                    record["name"],
                    record["version"],
                    record["build"],
                    record["license"],
                    Path(record["link"]["source"]),
                    frozenset(prefix / file for file in record["files"]),
                )
            )

    def libraries_of(self, binaries: Iterable[Path]) -> set[Path]:
        """Those of this environment that the binaries load, however indirectly."""
        listing = subprocess.check_output(["ldd", *binaries], text=True)
        loaded = (line.split(" => ") for line in listing.splitlines() if " => " in line)
        return {
            self.prefix / "lib" / name.strip()
            for name, path in loaded
            if path.startswith(str(self.prefix))
        }

    def owners_of(self, files: set[Path]) -> list[Package]:
        return sorted(package for package in self.packages if package.files & files)

    def header_only(self) -> list[Package]:
        return sorted(
            package for package in self.packages if package.name in HEADER_ONLY
        )
