"""Parses the command lines of GCC, Clang, Flang and nvcc."""

import functools
import itertools
import os

from launcher.tools.description import Description, absolute_paths
from launcher.tools.options import linkers
from launcher.tools.options.table import Arguments, Options, Table, either, equals, separate
from launcher.tools.programs import Family
from launcher.tools.syntax.response_files import ResponseFiles

DRIVER: Table = {
    "after": either("-idirafter"),
    "assembly": ("-S",),
    "depfile": either("-MF"),
    "depends": ("-MD", "-MMD"),
    "depends-only": ("-M", "-MM"),
    "include": (*either("-I"), *equals("--include-directory")),
    "input": (*either("-include -imacros"), "-fprofile-use=*"),
    "language": either("-x"),
    "library": either("-l"),
    "library-directory": either("-L"),
    "linker": separate("-Xlinker"),
    "linker-list": ("-Wl,*",),
    "no-output": ("-E", "-fsyntax-only"),
    "object": ("-c", "--compile"),
    "output": (*either("-o"), *equals("--output")),
    "preprocessor-list": ("-Wp,*",),
    "query": ("-###", "--help", "--version", "-dumpmachine", "-dumpversion", "-print-*", "--print-*"),
    "quote": either("-iquote"),
    "script": separate("-T"),
    "system": either("-isystem"),
    "value": separate(
        "--sysroot -A -B -D -MQ -MT -U -Xassembler -Xpreprocessor -e -imultilib -iprefix -isysroot "
        "-iwithprefix -iwithprefixbefore -u -z"
    ),
}
GCC: Table = {"value": separate("-J -aux-info -dumpbase -dumpbase-ext -dumpdir -specs -wrapper")}
CLANG: Table = {
    "frontend": separate("-Xclang"),
    "input": (*separate("-include-pch -ivfsoverlay"), "-fprofile-instr-use=*", "-fsanitize-ignorelist=*"),
    "object": ("--precompile", "--analyze", "-emit-ast"),
    "query": ("-cc1", "-cc1as", "--driver-mode=cl", "--driver-mode=flang"),  # other languages of options altogether
    "system": either("-cxx-isystem"),
    "value": (
        *separate(
            "--config --param --serialize-diagnostics -F -MJ -Xanalyzer -Xarch_device -Xarch_host -Xcuda-fatbinary "
            "-Xcuda-ptxas -Xoffload-linker -Xopenmp-target -arch -fdebug-compilation-dir -framework -iframework "
            "-isystem-after -iwithsysroot -mllvm -resource-dir -rpath -target"
        ),
        "-object-file-name=*",
    ),
}
FLANG: Table = {"value": separate("-Xflang -fintrinsic-modules-path -mmlir -module-dir -module-suffix")}
NVCC: Table = {
    "depfile": equals("-MF --dependency-output"),
    "depends": ("-MD", "-MMD", "--generate-dependencies-with-compile"),
    "depends-only": ("-M", "-MM", "--generate-dependencies"),
    "host-compiler": equals("-ccbin --compiler-bindir"),
    "include": (*either("-I"), *equals("--include-path")),
    "input": equals("-include --pre-include"),
    "language": equals("-x --x"),
    "library": (*either("-l"), *equals("--library")),
    "library-directory": (*either("-L"), *equals("--library-path")),
    "no-output": ("-E", "--preprocess"),
    "object": ("-c", "--compile", "-dc", "--device-c", "-dw", "--device-w"),
    "other-code": ("-cubin", "--cubin", "-cuda", "--cuda", "-fatbin", "--fatbin", "-ptx", "--ptx", "-optix-ir"),
    "output": equals("-o --output-file"),
    "query": ("--help", "--version", "-V", "--dryrun", "-dryrun"),
    "responses": equals("-optf --options-file"),
    "switch": ("-lib", "-lineinfo", "-link", "-lto", "-ltoir"),  # not libraries
    "system": equals("-isystem --system-include"),
    "value": equals(
        "--Werror --archive-options --archiver-binary --brief-diagnostics --compiler-options "
        "--compress-mode --cudadevrt --cudart --default-stream --define-macro --dependency-drive-prefix "
        "--dependency-target-name --device-entity-has-hidden-visibility --device-stack-protector --diag-error "
        "--diag-suppress --diag-warn --dopt --drive-prefix --entries --fdevice-time-trace --fmad --frandom-seed "
        "--ftemplate-backtrace-limit --ftemplate-depth --ftz --generate-code --gpu-architecture --gpu-code "
        "--input-drive-prefix --jump-table-density --keep-dir --libdevice-directory "
        "--linker-options --machine --maxrregcount --nvlink-options --optimization-info --optimize --output-directory "
        "--prec-div --prec-sqrt --ptxas-options --relocatable-device-code --run-args --sanitize --split-compile "
        "--split-compile-extended --static-global-template-stub --std --target-directory --threads --time "
        "--undefine-macro -D -MT -O -U -Werror -Xarchive -Xcompiler -Xcudafe -Xfatbin -Xlinker -Xnvlink -Xptxas "
        "-arbin -arch -brief-diag -code -compress-mode -cudadevrt -cudart -ddp -default-stream "
        "-device-entity-has-hidden-visibility -device-stack-protector -diag-error -diag-suppress -diag-warn -dopt -dp "
        "-e -fdevice-time-trace -fmad -frandom-seed -ftemplate-backtrace-limit -ftemplate-depth -ftz -gencode "
        "-idp -jtd -keep-dir -ldir -m -maxrregcount -odir -opt-info -prec-div -prec-sqrt -rdc -run-args -sanitize "
        "-split-compile -split-compile-extended -static-global-template-stub -std -t -target-dir -time"
    ),
}
NVCC_OPTIONAL: Table = {"value": equals("--Ofast-compile --host-linker-script -Ofc -hls")}  # they may stand last
SUFFIXES = {
    "assembler": ".s",
    "assembler-with-cpp": ".S .sx",
    "c": ".c",
    "c++": ".C .CPP .c++ .cc .cp .cpp .cxx",
    "c++-module": ".ccm .cppm .cxxm .ixx",
    "c++-cpp-output": ".ii",
    "c++-header": ".H .h++ .hh .hpp .hxx",
    "c-header": ".h",
    "cl": ".cl",
    "cpp-output": ".i",
    "cuda": ".cu",
    "f95": ".f .f03 .f08 .f90 .f95 .for",
    "f95-cpp-input": ".F .F03 .F08 .F90 .F95",
    "hip": ".hip",
    "ir": ".bc .ll",
    "objective-c": ".m",
    "objective-c++": ".M .mm",
}
_LANGUAGES = {suffix: language for language, suffixes in SUFFIXES.items() for suffix in suffixes.split()}
_STOPS_EARLY = ("object", "assembly", "no-output", "depends-only", "other-code")


@functools.cache
def options(family: Family | None) -> Options:
    """GCC and Clang share a table, since a name does not prove which of them it is."""
    return Options(NVCC, NVCC_OPTIONAL) if family == "nvcc" else Options(DRIVER, GCC, CLANG, FLANG)


def read(found: Description, responses: ResponseFiles) -> None:
    """Fill in what a compiler's arguments say."""
    arguments = options(found.family).read(found.argv[1:])
    if arguments["responses"]:
        found.argv = _with_options_files(found.argv, responses)
        arguments = options(found.family).read(found.argv[1:])
    linker = _linker_arguments(arguments, responses)
    operands = [(name, _language(name, chosen)) for name, chosen in arguments.operands]
    if arguments["query"] or not (operands or linker.operands):
        return
    sources = [name for name, language in operands if language]
    found.languages = tuple(dict.fromkeys(language for _, language in operands if language))
    stops_early = any(map(arguments.get, _STOPS_EARLY))
    is_compile = stops_early or (operands and all(language.endswith("-header") for _, language in operands))
    found.kind = "compile" if is_compile else "link"
    outputs = _outputs(found, arguments, sources)
    depfile = _depfile(arguments, outputs, sources) or linker.last("depfile")
    inputs = [*(name for name, _ in operands), *arguments["input"], *_precompiled_headers(arguments["frontend"])]
    if found.kind == "link":
        inputs += [*arguments["script"], *linker["input"], *(name for name, _ in linker.operands)]
        outputs += linker["side-output"]
        found.libraries = (*arguments["library"], *linker["library"])
        found.library_directories = found.paths([*arguments["library-directory"], *linker["library-directory"]])
    found.sources, found.inputs, found.outputs = found.paths(sources), found.paths(inputs), found.paths(outputs)
    found.depfile = next(iter(found.paths([depfile])), None) if depfile else None
    found.host_compiler = arguments.last("host-compiler")
    system = (*arguments["system"], *arguments["after"])
    found.include_directories = _search_order(tuple(arguments["quote"]), tuple(arguments["include"]), system, found.cwd)


def _with_options_files(argv: tuple[str, ...], responses: ResponseFiles) -> tuple[str, ...]:
    """nvcc spells `@A @B` as `--options-file A,B`."""
    words: list[str] = []
    rest = iter(argv)
    for word in rest:
        name, joined, value = word.partition("=")
        if name in ("-optf", "--options-file"):
            words += responses.expand([f"@{file}" for file in (value if joined else next(rest, "")).split(",")])
        else:
            words.append(word)
    return tuple(words)


def _linker_arguments(arguments: Arguments, responses: ResponseFiles) -> Arguments:
    words = [*(word for words in arguments["linker-list"] for word in words.split(",")), *arguments["linker"]]
    return linkers.options().read(responses.expand(words)) if words else Arguments()


def _language(name: str, chosen: str | None) -> str:
    if chosen and chosen != "none":
        return "cuda" if chosen == "cu" else chosen
    return _LANGUAGES.get(name[name.rfind(".") :], "")


def _outputs(found: Description, arguments: Arguments, sources: list[str]) -> list[str]:
    if output := arguments.last("output"):
        return [output]
    if found.kind == "link":
        return ["a.out"]
    if arguments["no-output"] or arguments["depends-only"] or arguments["other-code"]:
        return []
    suffix = ".s" if arguments["assembly"] else ".o"
    header = ".pch" if found.family == "clang" else ".gch"
    return [name + header if _language(name, None).endswith("-header") else _stem(name) + suffix for name in sources]


def _depfile(arguments: Arguments, outputs: list[str], sources: list[str]) -> str | None:
    for words in arguments["preprocessor-list"]:
        if words.startswith(("-MD,", "-MMD,")):
            return words.split(",")[1]
    if arguments["depends-only"]:
        return arguments.last("depfile") or arguments.last("output")
    if not arguments["depends"]:
        return None
    if named := arguments.last("depfile"):
        return named
    if arguments["output"]:
        return os.path.splitext(outputs[0])[0] + ".d"
    return _stem(sources[0]) + ".d" if len(sources) == 1 else None


def _precompiled_headers(frontend: list[str]) -> list[str]:
    return [value for option, value in itertools.pairwise(frontend) if option == "-include-pch"]


@functools.lru_cache(maxsize=256)
def _search_order(
    quoted: tuple[str, ...], ordinary: tuple[str, ...], system: tuple[str, ...], cwd: str
) -> tuple[str, ...]:
    """A directory that is given both with -I and as a system directory keeps the later place."""
    last = absolute_paths(system, cwd)
    middle = [path for path in absolute_paths(ordinary, cwd) if path not in last]
    return tuple(dict.fromkeys((*absolute_paths(quoted, cwd), *middle, *last)))


def _stem(name: str) -> str:
    return os.path.splitext(os.path.basename(name))[0]
