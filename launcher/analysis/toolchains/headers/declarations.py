"""Finds the functions, types and constants of one preprocessed header, by its brackets alone.

This is no parser: what it misreads, it misreads alike for both compilers. Attributes and the like are dropped first.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from msgspec import Struct

from launcher.abi.mangling import Name
from launcher.analysis.toolchains.headers.parse_output import Lines

MAX_NESTING = 100  # of namespaces and classes; what lies deeper is passed over

_TOKEN = re.compile(r"""\.?\d(?:'?[\w.])*|[\w$]+|"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|::|->|<<|&&|\|\||[!<=]=|\S""")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_ANNOTATION = re.compile(r"(?:_A|a)lignas|_Pragma|(?:_S|s)tatic_assert|__attribute(?:__)?|__declspec|noexcept")
_DECORATION = re.compile(
    r"__(?:const|extension|inline|restrict|volatile)(?:__)?|_N(?:onnull|oreturn|ull_unspecified|ullable)"
    r"|const(?:eval|expr|init)?|explicit|final|inline|noexcept|register|restrict|typename"
)
_SYNONYMS = {
    "override": "virtual",
    "_Bool": "bool",
    "__null": "0",
    "nullptr": "0",
    "__thread": "thread_local",
    "_Thread_local": "thread_local",
}
_RECORDS = ("class", "struct", "union")
_NO_FUNCTIONS = ("decltype", "requires", "sizeof", "typeof", "__typeof", "__typeof__", "asm", "__asm", "__asm__")


class Token(NamedTuple):
    text: str
    line: int


class Entity(Struct, frozen=True):
    kind: Literal["function", "type", "constant", "declaration"]
    name: Name
    line: int
    head: tuple[str, ...]  # what tells overloads and specializations apart
    body: list[Token]  # of a type: its bases and data members
    provides: tuple[str, ...] = ()  # the words by which other code uses a constant, an alias or an enumeration


def entities(lines: Lines) -> list[Entity]:
    scanner = _Scanner(_plain([Token(text, line) for line in sorted(lines) for text in _TOKEN.findall(lines[line])]))
    scanner.block(0, len(scanner.tokens), (), 0)
    return scanner.found


def is_word(text: str) -> bool:
    return text.isidentifier()


def _partners(tokens: list[Token]) -> dict[int, int]:
    """The index of each bracket's closer."""
    found: dict[int, int] = {}
    opened: list[int] = []
    for index, (text, _) in enumerate(tokens):
        if text in _CLOSERS:
            opened.append(index)
        elif opened and text == _CLOSERS[tokens[opened[-1]].text]:
            found[opened.pop()] = index
    return found


def _plain(tokens: list[Token]) -> list[Token]:
    """The tokens without attributes, except `packed`, which moves members."""
    partners, plain, index = _partners(tokens), [], 0
    while index < len(tokens):
        text, line = tokens[index]
        following = tokens[index + 1].text if index + 1 < len(tokens) else ""
        end = index
        if (following == "(" and _ANNOTATION.fullmatch(text)) or text == following == "[":
            end = partners.get(index + (text != "["), index)
            if any(token.text.strip("_") == "packed" for token in tokens[index:end]):
                plain.append(Token("@packed", line))
        elif text == "throw" and following == "(" and partners.get(index + 1) == index + 2:
            end = index + 2
        elif not _DECORATION.fullmatch(text):
            plain.append(Token(_SYNONYMS.get(text, text), line))
        index = end + 1
    return plain


class _Scanner:
    def __init__(self, tokens: list[Token]) -> None:
        self.tokens = tokens
        self.found: list[Entity] = []
        self._partners = _partners(tokens)

    def block(self, start: int, end: int, scope: Name, depth: int) -> list[Token]:
        """Scan the statements of a file, a namespace or a class. Returns the tokens of its variables."""
        variables: list[Token] = []
        head: list[int] = []  # of the statement so far, with each bracketed group as its opener
        index = start
        while index < end and depth < MAX_NESTING:
            text, close = self.tokens[index].text, self._partners.get(index, index)
            if text == ";":
                variables += self._declaration(head, index, scope)
                head = []
            elif self._ends_label(index) or (text == "{" and self._definition(head, index, close, scope, depth)):
                head = []
            else:
                head.append(index)
            index = close + 1
        return variables

    def _ends_label(self, index: int) -> bool:
        return self.tokens[index].text == ":" and self.tokens[index - 1].text in ("private", "protected", "public")

    def _outline(self, head: list[int], in_angles: bool = False) -> list[Token]:
        """A statement's tokens without what is in brackets or angles, and with an operator's name as one word.

        Where the angles do not pair up, one of them was a comparison, and what is in them stays.
        """
        outline: list[Token] = []
        angles = 0
        for index in head:
            text, line = self.tokens[index]
            last = outline[-1].text if outline else ""
            if last == "operator" or (last.startswith("operator ") and text != "("):
                outline[-1] = Token(f"{last} {text}", line)
            elif text == "<" and (angles or is_word(last)) and not in_angles:
                angles += 1
            elif angles:
                angles -= text == ">"
            elif text == "(" and (last in _NO_FUNCTIONS or self._is_declarator(index)):
                outline += [token for token in self.tokens[index : index + 3] if is_word(token.text)]
            elif text != "@packed" and not (in_angles and text == "="):
                outline.append(Token(text, line))
        return self._outline(head, True) if angles else [token for token in outline if token.text != "template"]

    def _is_declarator(self, index: int) -> bool:
        return index + 1 < len(self.tokens) and self.tokens[index + 1].text in ("*", "&")

    def _definition(self, head: list[int], brace: int, close: int, scope: Name, depth: int) -> bool:
        """Scan a statement that has braces. Returns False if they only initialize something."""
        outline = self._outline(head)
        words = [token.text for token in outline]
        line = outline[0].line if outline else self.tokens[brace].line
        first = head[0] if head else brace
        signature = tuple(token.text for token in self.tokens[first:brace])
        if "namespace" in words:
            self.block(brace + 1, close, (*scope, *filter(is_word, words[words.index("namespace") + 1 :])), depth + 1)
        elif len(words) == 2 and words[0] == "extern":
            self.block(brace + 1, close, () if words[1] == '"C"' else scope, depth + 1)
        elif _is_function(words):
            if ":" in words[words.index("(") :] and is_word(words[-1]):
                return False
            start = next((index for index in head if self.tokens[index].text == ":"), brace)
            name = _name(words, words.index("("), scope)
            self.found.append(
                Entity("function", name, line, signature[: start - first], self.tokens[start : close + 1])
            )
        elif "=" in words or not (keyword := next((word for word in words if word in (*_RECORDS, "enum")), None)):
            return False
        else:
            self._type(keyword, words, Entity("type", scope, line, signature, []), (first, brace, close), depth)
        return True

    def _type(self, keyword: str, words: list[str], outer: Entity, span: tuple[int, int, int], depth: int) -> None:
        first, brace, close = span
        end = words.index(":") if ":" in words else len(words)
        after = [token.text for token in self.tokens[close + 1 : close + 2] if is_word(token.text)]
        anonymous = words[end - 1] in (*_RECORDS, "enum")
        name = (*outer.name, "".join(after)) if anonymous else _name(words, end, outer.name)
        if keyword == "enum":
            body = self.tokens[first:close]
            provides = tuple(token.text for token in body[brace - first :] if is_word(token.text))
            self.found.append(Entity("constant", name, outer.line, provides[:1], body, (name[-1], *provides)))
        else:
            packed = [token for token in self.tokens[close + 1 : close + 2] if token.text == "@packed"]
            body = [*self.tokens[first:brace], *self.block(brace + 1, close, name, depth + 1), *packed]
            self.found.append(Entity("type", name, outer.line, outer.head, body))

    def _declaration(self, head: list[int], end: int, scope: Name) -> list[Token]:
        outline = self._outline(head)
        words = [token.text for token in outline]
        if not words or words[0] == "friend" or (len(words) == 2 and words[0] in (*_RECORDS, "enum")):
            return []
        tokens, line = self.tokens[head[0] : end], outline[0].line
        is_alias = "typedef" in words or "using" in words
        if _is_function(words) and not is_alias:
            self.found.append(Entity("declaration", _name(words, words.index("("), scope), line, (), []))
            return []
        stop = next((index for index, word in enumerate(words) if word in ("=", "[", "{", ":", ",", "(")), len(words))
        name = _name(words, stop, scope)
        if "extern" in words:
            self.found.append(Entity("declaration", name, line, (), []))
        elif is_alias or not {"=", "{", "static"}.isdisjoint(words):
            self.found.append(Entity("constant", name, line, (), tokens, name[-1:]))
        return [] if is_alias or "static" in words or len(words) == 1 else tokens


def _is_function(words: list[str]) -> bool:
    return "(" in words and "=" not in words[: words.index("(")]


def _name(words: list[str], end: int, scope: Name) -> Name:
    """The qualified name that ends before a word."""
    parts = list(_backwards(words[:end]))
    return (*(() if '"C"' in words[:2] else scope), *reversed(parts or [""]))


def _backwards(words: list[str]) -> Iterator[str]:
    while words:
        yield words.pop()
        if not words or words.pop() != "::":
            return
