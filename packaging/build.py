"""Build the .deb and the .rpm for this machine's architecture, each with every dependency inside.

/opt/condor-ledger is a virtual environment on the system's Python, made by unpacking wheels. Nothing of the
target runs here, so any Linux can build both. A compiled module has its Python's version in its file name,
which lets the .deb hold them for several versions side by side.
"""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import textwrap
import zipfile
from collections.abc import Iterable, Iterator
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parent
PREFIX = "opt/condor-ledger"
MODULES = f"{PREFIX}/lib/python3/site-packages"
TEMPLATE = CHECKOUT / "daemon/condor_ledger/admin/setup/templates/config.toml"
MACHINE = platform.machine()
DEBIAN_MINORS = (11, 12, 13, 14)  # of Python 3: Debian 12, Ubuntu 24.04, Debian 13, and what follows
EL9_MINOR = 12
NEWEST_GLIBC = 28
# Other projects' commands and tests, and 12 MB for each Python that only PyPy would load.
UNUSED = ("*.data", "htcondor_cli", "numpy/tests", "numpy/*/tests", "zstandard/_cffi.*")
COMMAND = f"#!/{PREFIX}/bin/python -P\nfrom condor_ledger.cli import main\n\nmain()\n"


def run(*argv: str | Path) -> None:
    finished = subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if finished.returncode:
        sys.exit(f"{finished.stdout}\n{' '.join(map(str, argv))} failed")


def pip(*argv: str | Path) -> None:
    run(sys.executable, "-m", "pip", "--disable-pip-version-check", *argv)


def require(program: str, package: str) -> None:
    if not shutil.which(program) and os.geteuid() == 0 and shutil.which("apt-get"):
        print(f"Installing {package}, for {program}")
        run("apt-get", "update", "-q")
        run("apt-get", "install", "-yq", "--no-install-recommends", package)
    if not shutil.which(program):
        sys.exit(f"There is no {program}. Install it (Debian: {package}), or build only the other package.")


def unpack_wheels(wanted: Iterable[str], minor: int, modules: Path, *options: str) -> None:
    tags = ["manylinux2014", *(f"manylinux_2_{glibc}" for glibc in range(17, NEWEST_GLIBC + 1))]
    target = [f"--python-version=3.{minor}", *(f"--platform={tag}_{MACHINE}" for tag in tags)]
    with tempfile.TemporaryDirectory() as folder:
        pip("download", "--only-binary=:all:", "--dest", folder, *target, *options, *wanted)
        for wheel in Path(folder).glob("*.whl"):
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(modules)


def lacking(modules: Path, minors: Iterable[int]) -> set[str]:
    """pip judges a condition such as `python_version < "3.13"` by the Python that runs it, not the target."""
    found = list(distributions(path=[str(modules)]))
    names = {canonicalize_name(each.name) for each in found}
    targets = [{"python_version": f"3.{minor}", "python_full_version": f"3.{minor}.0"} for minor in minors]
    return {
        f"{needed.name}{needed.specifier}"
        for each in found
        for needed in map(Requirement, each.requires or ())
        if canonicalize_name(needed.name) not in names
        and (not needed.marker or any(needed.marker.evaluate(target) for target in targets))
    }


def compiled_for(minor: int, modules: Path) -> Iterator[str]:
    for each in distributions(path=[str(modules)]):
        if any(f".cpython-3{minor}-" in file.name for file in each.files or ()):
            yield f"{each.name}=={each.version}"


def stage(root: Path, wheel: Path, python: str, minors: tuple[int, ...]) -> None:
    """The files that both packages have."""
    modules, (oldest, *later) = root / MODULES, minors
    unpack_wheels([f"{wheel}[service]"], oldest, modules)
    while more := lacking(modules, minors):
        unpack_wheels(more, oldest, modules, "--no-deps")
    compiled = list(compiled_for(oldest, modules))
    for minor in later:
        unpack_wheels(compiled, minor, modules, "--no-deps")
    for unused in [path for pattern in UNUSED for path in modules.glob(pattern)]:
        (shutil.rmtree if unused.is_dir() else Path.unlink)(unused)
    for minor in minors:
        link(root / PREFIX / f"lib/python3.{minor}", "python3")
    link(root / PREFIX / "bin/python", python)
    write(root / PREFIX / "pyvenv.cfg", "home = /usr/bin\ninclude-system-site-packages = false\n")
    write(root / PREFIX / "bin/condor-ledger", COMMAND, 0o755)
    link(root / "usr/bin/condor-ledger", f"/{PREFIX}/bin/condor-ledger")

    unit = (CHECKOUT / "systemd/condor-ledger.service").read_text().partition("\n")[2]
    write(
        root / "usr/lib/systemd/system/condor-ledger.service",
        "# Change this with `systemctl edit condor-ledger`: an upgrade replaces this file.\n"
        + unit.replace("/usr/local/bin/", "/usr/bin/"),
    )
    account = (CHECKOUT / "systemd/condor-ledger.sysusers").read_text()
    write(root / "usr/lib/sysusers.d/condor-ledger.conf", account)
    (root / "etc/condor-ledger/conf.d").mkdir(parents=True)
    for page in (*CHECKOUT.glob("*.md"), CHECKOUT / "LICENSE", *CHECKOUT.glob("docs/*.md")):
        write(root / "usr/share/doc/condor-ledger" / page.relative_to(CHECKOUT), page.read_text())


def write(path: Path, text: str, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


def link(path: Path, target: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def filled(template: Path, **values: object) -> str:
    text = template.read_text()
    values["SET_ASIDE"] = textwrap.indent((HERE / "set-aside.sh").read_text(), "    ").strip()
    values["RESUME"] = (HERE / "resume.sh").read_text().strip()
    for name, value in values.items():
        text = text.replace(f"@{name}@", str(value))
    return text


def build_deb(scratch: Path, wheel: Path, fields: dict[str, str], output: Path) -> Path:
    require("dpkg-deb", "dpkg")
    root, architecture = scratch / "deb", {"x86_64": "amd64", "aarch64": "arm64"}.get(MACHINE, MACHINE)
    stage(root, wheel, "/usr/bin/python3", DEBIAN_MINORS)
    write(root / "usr/share/condor-ledger/config.toml", TEMPLATE.read_text())
    values = fields | {
        "ARCH": architecture,
        "KILOBYTES": sum(path.lstat().st_size for path in root.rglob("*")) // 1024,
        "OLDEST": f"3.{DEBIAN_MINORS[0]}",
        "BEYOND": f"3.{DEBIAN_MINORS[-1] + 1}",
    }
    for file in (HERE / "debian").iterdir():
        write(root / "DEBIAN" / file.name, filled(file, **values), 0o644 if file.name == "control" else 0o755)
    package = output / f"condor-ledger_{fields['VERSION']}_{architecture}.deb"
    run("dpkg-deb", "--root-owner-group", "-Zzstd", "-z3", "--build", root, package)
    return package


def build_rpm(scratch: Path, wheel: Path, fields: dict[str, str], output: Path) -> Path:
    require("rpmbuild", "rpm")
    root, spec = scratch / "rpm", scratch / "condor-ledger.spec"
    stage(root, wheel, f"/usr/bin/python3.{EL9_MINOR}", (EL9_MINOR,))
    write(root / "etc/condor-ledger/config.toml", TEMPLATE.read_text())
    write(spec, filled(HERE / spec.name, **fields))
    name = f"condor-ledger-{fields['VERSION']}-1.el9.{MACHINE}.rpm"
    macros = {"staged": root, "_topdir": scratch / "top", "_rpmdir": output, "_build_name_fmt": name}
    run("rpmbuild", "-bb", *(f"--define={macro} {value}" for macro, value in macros.items()), spec)
    return output / name


def main() -> None:
    builders = {"deb": build_deb, "rpm": build_rpm}
    parser = argparse.ArgumentParser(description="Build the .deb and the .rpm.")
    parser.add_argument("--only", choices=builders)
    parser.add_argument("--output", type=Path, default=CHECKOUT / "dist", metavar="DIR")
    parser.add_argument(
        "--maintainer",
        default="Local build (no contact address)",
        metavar="'NAME <ADDRESS>'",
        help="who answers for these packages at your site",
    )
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="ledger-packages-") as folder:
        scratch = Path(folder)
        pip("wheel", "--no-deps", "--wheel-dir", scratch, CHECKOUT)
        (wheel,) = scratch.glob("*.whl")
        fields = {"VERSION": wheel.name.split("-")[1], "MAINTAINER": arguments.maintainer}
        for kind in [arguments.only] if arguments.only else builders:
            print(builders[kind](scratch, wheel, fields, arguments.output.resolve()))


if __name__ == "__main__":
    main()
