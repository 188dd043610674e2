"""Measured tables, written into the docs between <!-- name --> and <!-- end --> markers."""

import argparse
import importlib.metadata
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

from threadpoolctl import threadpool_info

from fastica_jit._compiler.target import VECTOR_BYTES
from fastica_jit._runtime.machine import usable_cores

ROOT = Path(__file__).parent.parent


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def machine():
    cpu = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", cpu.read_text()) if cpu.exists() else []
    blas = next(
        (
            f"{each['internal_api']} on its {each.get('architecture')} kernels"
            for each in threadpool_info()
            if each["user_api"] == "blas"
        ),
        "the system's BLAS",
    )
    known = {each.name.lower().replace("_", "-"): each.version for each in importlib.metadata.distributions()}
    wanted = (
        "numpy",
        "numba",
        "scikit-learn",
        "python-picard",
        "numexpr",
        "fastica-torch",
        "torch",
        "mne",
        "mlpack",
        "nilearn",
    )
    versions = ", ".join(f"{name} {known[name]}" for name in wanted if name in known)
    return (
        f"{usable_cores()} cores of {(names or [platform.machine()])[0]} with {8 * VECTOR_BYTES}-bit "
        f"vectors; {blas}; Python {platform.python_version()}, {versions}."
    )


def in_fresh_process(script, **environment):
    """What the script prints."""
    command = [sys.executable, "-c", script]
    return subprocess.run(
        command, cwd=ROOT, env=os.environ | environment, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def peak_memory():
    """Of this process, in bytes (Linux)."""
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def publish(name, text):
    print(f"\n## {name}\n\n{text}", flush=True)
    pattern = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        if pattern.search(content := page.read_text()):
            page.write_text(pattern.sub(lambda match: f"{match[1]}{text}\n{match[2]}", content))


def main(sections, description, only_if_named=()):
    """Run the sections named on the command line, or all. Each is a function that gives its text."""
    by_name = {section.__name__: section for section in [*sections, *only_if_named]}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", help=f"some of: {', '.join(by_name)}")
    names = parser.parse_args().sections
    if unknown := set(names) - set(by_name):
        parser.error(f"unknown sections: {', '.join(unknown)}")
    for name in names or [section.__name__ for section in sections]:
        publish(name, by_name[name]())
