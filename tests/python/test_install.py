"""What `cmake --install` gives, and what the runtime in it depends on."""

import os
import re
import shutil
import subprocess

import pytest
from support import BUILD, ROOT, build_project

import sartor as s

pytestmark = pytest.mark.skipif("LD_PRELOAD" in os.environ, reason="the libraries are sanitized")

SYSTEM_LIBRARIES = {"libc", "libm", "libstdc++", "libgcc_s", "ld-linux-x86-64", "ld-linux-aarch64"}


@pytest.fixture(scope="module")
def runtime_prefix(tmp_path_factory):
    """As `make runtime` installs it."""
    folder = tmp_path_factory.mktemp("runtime")
    output_of("cmake", "--install", BUILD, "--component", "runtime", "--prefix", folder)
    return folder


def output_of(*command):
    return subprocess.check_output(command, text=True)


def needed_libraries(binary):
    return set(re.findall(r"NEEDED.*\[(.*?)\.so", output_of("llvm-readelf-22", "-d", binary)))


@pytest.mark.parametrize("name", ["libsartor_runtime.so", "libsartor_runtime.a"])
def test_the_runtime_is_small_and_needs_no_llvm_protobuf_or_python(name, prefix, tmp_path):
    library = prefix / "lib" / name
    subprocess.run(
        ["llvm-strip-22", "--strip-unneeded", library, "-o", tmp_path / name], check=True
    )
    assert (tmp_path / name).stat().st_size < 2_000_000
    symbols = output_of("llvm-nm-22", "--demangle", library)
    assert "sartor_run" in symbols
    assert not re.search(r"llvm::|LLVM|mlir::|protobuf|protozero|\b_?Py[A-Z_]|zip_", symbols)


def test_only_system_libraries_are_needed_and_only_public_names_shown(prefix):
    library = prefix / "lib/libsartor_runtime.so"
    assert needed_libraries(library) <= SYSTEM_LIBRARIES
    assert needed_libraries(prefix / "bin/sartor-run") <= SYSTEM_LIBRARIES | {"libzip"}
    shown = output_of("llvm-nm-22", "-DC", "--defined-only", "-j", library).splitlines()
    assert all(re.match(r"(\w+ (name )?for )?sartor(::|_)", name) for name in shown)
    declared = re.findall(r"(sartor_\w+)\(", (prefix / "include/sartor/runtime.h").read_text())
    assert {name for name in shown if name.startswith("sartor_")} == set(declared)


@pytest.mark.skipif(
    "SARTOR_SHARED_LLVM:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text(),
    reason="this build uses the shared LLVM",
)
@pytest.mark.parametrize(
    "binary",
    [BUILD / "bin/sartor", BUILD / "lib/libsartor.so", s._native.__file__],
    ids=["command", "library", "python"],
)
def test_llvm_is_linked_in_and_hidden(binary):
    """A Vulkan driver or PyTorch may bring another version of LLVM into the process."""
    others = {"libzip", "libz", "libzstd", "libspng", "libturbojpeg"}
    assert needed_libraries(binary) <= SYSTEM_LIBRARIES | others
    symbols = output_of("llvm-nm-22", "-DC", "-j", binary)
    assert "malloc" in symbols
    assert not re.search(r"llvm::|LLVM|mlir::", symbols)


def test_the_runtime_installs_each_header_that_its_headers_include(runtime_prefix):
    headers = sorted((runtime_prefix / "include/sartor").iterdir())
    included = {
        name for h in headers for name in re.findall(r"include .sartor/(\w+)", h.read_text())
    }
    assert "array" in included and included <= {header.stem for header in headers}


def test_a_project_in_c_finds_both_runtimes(runtime_prefix, tmp_path):
    shutil.copy(ROOT / "examples/run_package.c", tmp_path)
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.16)
        project(User LANGUAGES C)
        find_package(Sartor 0.1 REQUIRED COMPONENTS runtime)
        add_compile_options(-std=c99 -Wall -Wextra -Wpedantic -Werror)
        foreach(kind runtime runtime_static)
          add_executable(${kind} run_package.c)
          target_link_libraries(${kind} PRIVATE Sartor::${kind})
        endforeach()
    """)
    g = s.Graph()
    g.output("y", g.input("x", ["batch", 2]) + g.constant([1.5, 2.0]))
    s.compile(g).save(tmp_path / "model.sartor")
    built = build_project(tmp_path, runtime_prefix)
    for kind in ["runtime", "runtime_static"]:
        assert output_of(built / kind, tmp_path / "model.sartor") == "1.5\n2\n"
    assert needed_libraries(built / "runtime_static") <= SYSTEM_LIBRARIES


@pytest.mark.parametrize("library", ["libsartor_runtime.so", "libsartor_runtime.a"])
def test_cpp_loads_packages_with_the_runtime_alone(library, runtime_prefix, tmp_path):
    (tmp_path / "user.cpp").write_text("""
        #include <iostream>
        #include <sartor/program.h>
        int main(int, char **argv) {
          sartor::Program program = sartor::load_program(argv[1]);
          std::cout << program.run_async({}, "read").get().at("grown").values<double>()[0];
          try { program.run({}); } catch (const sartor::Error &error) { std::cout << error.what(); }
        }
    """)
    flags = [
        "-std=c++20",
        f"-I{runtime_prefix}/include",
        f"-Wl,-rpath,{runtime_prefix}/lib",
        "-o",
        tmp_path / "user",
    ]
    output_of("g++", tmp_path / "user.cpp", runtime_prefix / "lib" / library, *flags)
    printed = output_of(tmp_path / "user", ROOT / "tests/formats/v1/package.sartor")
    assert printed.startswith('148.413input "x": expected')


def test_the_installed_commands_compile_and_run(prefix, tmp_path):
    package = tmp_path / "model.sartor"
    output_of(prefix / "bin/sartor", "compile", ROOT / "examples/shapes/shapes.onnx", "-o", package)
    assert '"probabilities" float32[1, 4]' in output_of(
        prefix / "bin/sartor-run", package, "--random"
    )
