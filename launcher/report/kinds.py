"""Describes each kind of finding, for views that explain a kind apart from its findings."""

from typing import NamedTuple


class Kind(NamedTuple):
    title: str
    harm: str
    cure: str


_RACE = "The result depends on which of the two runs first, so a parallel build can fail or be wrong."
_ABI = "The two sides can disagree on the layout of a type, so the program can crash although it links."

KINDS = {
    "abi-setting": Kind(
        "Objects of one link disagree on a macro or flag that changes a shared header",
        _ABI,
        "Compile all of them with the same setting.",
    ),
    "always-rebuilt": Kind(
        "A rule runs in every build although nothing has changed",
        "Every incremental build pays for it, and for what depends on it.",
        "Have the rule write or touch each output that it declares, and list only files that exist in its depfile.",
    ),
    "changed-tool": Kind(
        "A tool changed between the actions that made the present outputs",
        "The build directory mixes the work of two versions.",
        "Rebuild what the old version made.",
    ),
    "compiler-branch": Kind(
        "A header that two sides of a link share differs between their compilers",
        _ABI,
        "Build both sides with one compiler.",
    ),
    "copied-rule": Kind(
        "One rule can run several times at once",
        "The copies write the same file together, and can leave it garbled.",
        "Let one target own the rule, and have the others depend on that target.",
    ),
    "embedded-path": Kind(
        "An output contains the absolute path of a root",
        "It differs between checkouts, so caches and comparisons miss.",
        "Give the command a relative path, or map the prefix.",
    ),
    "missing-dependency": Kind(
        "A file is needed with no order after its producer", _RACE, "Make the reader depend on the producer."
    ),
    "missing-directory": Kind(
        "A directory is needed with no order after the rule that makes it",
        _RACE,
        "Add the directory as an order-only prerequisite.",
    ),
    "mixed-compilers": Kind(
        "A link mixes compilers",
        "That is safe only while the headers that they share mean the same to both.",
        "Build all parts with one compiler, if you can.",
    ),
    "needless-dependency": Kind(
        "A rule waits for work that it does not use",
        "It starts later than it could, and building it alone runs more than it needs.",
        "Replace the dependency with narrower ones.",
    ),
    "node-compiler": Kind(
        "A node has another compiler under the same name",
        "An object depends on which machine compiled it.",
        "Install the same compiler on every node.",
    ),
    "node-output": Kind(
        "Nodes gave different outputs for one input",
        "An object depends on which machine compiled it.",
        "Compare the nodes' tools, and take the odd one out of the pool.",
    ),
    "reversed-dependency": Kind(
        "A file is needed before its producer can run",
        "A clean build lacks the file, and an incremental one reads the old version.",
        "Turn the dependency round, or move the producer into a target of its own.",
    ),
    "rewritten-file": Kind(
        "A file is rewritten with no order against its readers", _RACE, "Make the readers depend on the writer."
    ),
    "stale-output": Kind(
        "An output counts as up to date although something that it was made from has changed",
        "An incremental build differs from a clean one.",
        "Declare the input, or have the rule write a depfile.",
    ),
    "string-abi": Kind(
        "A link failed on the old and new std::string",
        "The two sides name the same functions differently.",
        "Compile both with the same _GLIBCXX_USE_CXX11_ABI.",
    ),
    "undeclared-input": Kind(
        "A change to a file will not rebuild what reads it",
        "After an edit, a plain incremental build keeps the old output.",
        "Declare the input, or have the rule write a depfile.",
    ),
    "undeclared-output": Kind(
        "One rule uses a file that another writes without declaring it",
        "The build tool cannot order its readers by it, or make it again when it is gone.",
        "Declare it as an output or a byproduct.",
    ),
    "unknown-compiler": Kind(
        "A prebuilt link input does not tell its compiler",
        "It could not be compared with the rest of the link.",
        "Check that it was built for this toolchain.",
    ),
    "unordered-writers": Kind(
        "Rules write one file with no order between them",
        _RACE,
        "Give each rule a file of its own, or order them if each updates the file.",
    ),
}
