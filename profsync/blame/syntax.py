"""Source files as statements, without comments, layout and type annotations.

Go, Java, Python, JavaScript and TypeScript are parsed with tree-sitter, whose grammars name their
nodes alike enough for one walk. In any other file, such as a configuration, a line is a statement.
"""

from __future__ import annotations

import posixpath
import re
import zlib
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache, cached_property, lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

# A larger file is generated, or data.
LARGEST_FILE = 2 << 20
_BINDING = {
    operator: tightness
    for tightness, operators in enumerate(["or ||", "and &&", "+ -", "* / // %"])
    for operator in operators.split()
}
_MOST_TOKENS = 2000  # The rest of a longer statement is data, and is compared by its checksums.


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_CLASSES = words("""class_definition class_declaration abstract_class_declaration
    interface_declaration enum_declaration record_declaration""")
_FUNCTIONS = words("""function_definition function_declaration generator_function_declaration
    method_declaration method_definition constructor_declaration""")
_LAMBDAS = words("func_literal lambda_expression arrow_function function_expression")
_WRAPPERS = words("decorated_definition export_statement")
_BLOCKS = words("""block statement_list statement_block constructor_body class_body switch_block
    switch_body field_declaration_list import_spec_list var_spec_list""")
_CLAUSES = words("""elif_clause else_clause except_clause catch_clause finally_clause case_clause
    expression_case type_case default_case communication_case switch_case switch_default
    switch_block_statement_group switch_rule const_spec""")
_LOOPS = words("for_statement for_in_statement enhanced_for_statement while_statement do_statement")
_COMPREHENSIONS = words("""list_comprehension set_comprehension dictionary_comprehension
    generator_expression""")
_BRANCHES = words("""if_statement expression_switch_statement type_switch_statement
    switch_statement switch_expression match_statement""") | (
    _CLAUSES - {"const_spec", "finally_clause"}
)
_EXITS = words("""return_statement continue_statement break_statement raise_statement
    throw_statement""")
_IMPORTS = words("import_statement import_from_statement import_declaration import_spec")
_ENTRIES = words("pair keyed_element keyword_argument")
_SKIPPED = words("""comment line_comment block_comment type_annotation type_arguments
    type_parameters type_parameter line_continuation string_start string_end""")
_LAYOUT = frozenset([*",;:(){}\"'`", "\n", ""])
_NAMES = words("""identifier field_identifier property_identifier type_identifier
    package_identifier private_property_identifier shorthand_property_identifier
    shorthand_property_identifier_pattern""")
_TEXTS = words("""string_content string_fragment interpreted_string_literal_content
    raw_string_literal_content regex_pattern""")
# By a node's type, its field that holds what is called, what is bound, and the member's name
_CALLED = {
    "call": "function",
    "call_expression": "function",
    "new_expression": "constructor",
    "method_invocation": "name",
    "object_creation_expression": "type",
}
_BOUND = {
    **dict.fromkeys(
        words("""assignment augmented_assignment assignment_statement short_var_declaration
        assignment_expression augmented_assignment_expression range_clause for_statement
        for_in_statement for_in_clause"""),
        "left",
    ),
    **dict.fromkeys(
        words("""variable_declarator var_spec const_spec enhanced_for_statement named_expression
        public_field_definition field_declaration parameter_declaration formal_parameter
        default_parameter typed_default_parameter enum_constant type_spec"""),
        "name",
    ),
    **dict.fromkeys(["required_parameter", "optional_parameter"], "pattern"),
    "as_pattern": "alias",
    "arrow_function": "parameter",
}
_MEMBER = {
    "attribute": "attribute",
    "selector_expression": "field",
    "field_access": "field",
    "member_expression": "property",
}
_INDEXED = words("subscript index_expression subscript_expression array_access generic_type")
_ITERATES = re.compile(r"(?i)each|map|filter|reduce|some|every|find|match|sort|range|walk")
_CHANGES_NOTHING = re.compile(r"(?i)f?print|log|debug|info|warn|error|fatal|trace|r?(?:un)?lock$")
_CLASS_NAME = re.compile(r"[A-Z][a-z]")
_PACKAGES = words("sort slices maps atomic heap json io os time")
_SETTING = re.compile(r"""\W*(?:(?:ENV|ARG|export|const|val) +)?([\w.-]+)["']? *[:=]""")
_TOKEN = re.compile(r"\d[\d._]*|[^\W\d][\w-]*|[^\w\s,;:(){}\"'`]")
_COMMENT = re.compile(r"(?:^|\s)(?:#|//).*|^\s*(?:/?\*|<!--).*")


class Role(Enum):
    PLAIN = auto()
    LOOP = auto()
    BRANCH = auto()
    EXIT = auto()
    HEADER = auto()  # a function's name, parameters and decorators
    CLASS = auto()  # a class's name, bases and decorators
    IMPORT = auto()


@dataclass(eq=False, slots=True)
class Scope:
    """A named function, or a statement that lies outside any."""

    name: str
    owner: str  # its class
    statements: list[Statement] = field(default_factory=list)

    @property
    def key(self) -> tuple[str, str]:
        return self.owner, self.name

    @property
    def locals(self) -> set[str]:
        return {name for each in self.statements for name in each.binds}

    def outward(self) -> Iterator[Scope]:
        """Yields it and the functions around it, whose variables it sees."""
        yield self
        if above := self.statements[0].parent:
            yield from above.scope.outward()


@dataclass(eq=False, slots=True)
class Statement:
    """Of a compound statement, only its head: the statements inside it are its children."""

    path: str
    scope: Scope
    parent: Statement | None
    role: Role
    line: int
    last_line: int  # with its children
    loops: int  # how many surround it in its function
    is_in_function: bool
    is_otherwise: bool = False  # whether it runs if its parent's condition fails
    text: str = ""  # its first line
    tokens: tuple[str, ...] = ()
    lines: set[int] = field(default_factory=set)  # that hold its own tokens
    names: set[str] = field(default_factory=set)
    calls: list[tuple[str, int]] = field(default_factory=list)  # each with its loops
    binds: set[str] = field(default_factory=set)  # local variables
    sets: set[str] = field(default_factory=set)  # fields, constants, and what it mutates
    # The keys of the literals and keyword arguments in it, each with its value's tokens
    keys: dict[str, list[str]] = field(default_factory=dict)
    takers: dict[str, set[str]] = field(default_factory=dict)  # the calls around each of its calls
    arguments: int = 0  # of all its calls
    imports: dict[str, str] = field(default_factory=dict)  # each name, with where it comes from

    def ancestors(self) -> Iterator[Statement]:
        """Yields those of its own function, from the innermost."""
        above = self.parent
        while above and above.scope is self.scope:
            yield above
            above = above.parent


@lru_cache(maxsize=1 << 12)
def guards_of(statement: Statement) -> list[Statement]:
    """Lists the loops and conditions that decide how often a statement runs.

    Those are the ones around it, and the earlier ones that can leave its function or its loop.
    """
    around = list(statement.ancestors())
    guards = [each for each in around if each.role in (Role.LOOP, Role.BRANCH)]
    is_loop = statement.role is Role.LOOP
    for each in statement.scope.statements:
        if each.role is Role.EXIT and each is not statement:
            above = list(each.ancestors())
            loop = next((one for one in above if one.role is Role.LOOP), None)
            is_in_its_loop = loop is not None and (
                loop in around or (is_loop and loop is statement)
            )
            if each.tokens[:1] == ("continue",):
                applies = is_in_its_loop and each.line < statement.line
            else:
                applies = is_in_its_loop or (
                    each.line < statement.line and each.tokens[:1] != ("break",)
                )
            if applies:
                guards += [
                    one
                    for one in above
                    if one.role is Role.BRANCH and one not in guards and one is not statement
                ]
    return guards


def is_check(guard: Statement, statement: Statement) -> bool:
    """Says whether a guard only ends the function with an error, which is rare."""
    return guard not in statement.ancestors() and only_fails(guard)


@lru_cache(maxsize=1 << 12)
def only_fails(guard: Statement) -> bool:
    exits = [e for e in guard.scope.statements if e.role is Role.EXIT and guard in e.ancestors()]
    fails = ({"raise", "throw", "err", "Errorf"}.intersection(each.tokens) for each in exits)
    return guard.role is Role.BRANCH and bool(exits) and all(fails)


class Chunk:
    """A member of a module or a class. Most are never walked, since no commit touches them."""

    def __init__(self, path: str, owner: str, node: Node) -> None:
        self.path, self.owner, self._node = path, owner, node

    @property
    def text(self) -> bytes:
        return self._node.text or b""

    @property
    def line(self) -> int:
        return self._node.start_point[0] + 1

    @cached_property
    def statements(self) -> list[Statement]:
        walk = _Walk(self.path, self.owner)
        try:
            walk.statement(self._node, None, Scope("", self.owner), 0, False)
        except RecursionError:  # generated code can nest without end
            return []
        return walk.statements


class _ClassHead(Chunk):
    def __init__(self, path: str, name: str, node: Node, body: Node) -> None:
        super().__init__(path, name, node)
        self._body = body

    @property
    def text(self) -> bytes:
        return super().text[: self._body.start_byte - self._node.start_byte]

    @cached_property
    def statements(self) -> list[Statement]:
        walk = _Walk(self.path, self.owner, left_out=self._body)
        walk.statement(self._node, None, Scope("", self.owner), 0, False)
        walk.statements[0].role, walk.statements[0].sets = Role.CLASS, {self.owner}
        return walk.statements


class _Lines(Chunk):
    """A whole file in a language that has no grammar here."""

    def __init__(self, path: str, content: bytes) -> None:
        self.path, self.owner, self._content = path, "", content

    @property
    def text(self) -> bytes:
        return self._content

    @property
    def line(self) -> int:
        return 1

    @cached_property
    def statements(self) -> list[Statement]:
        found: list[Statement] = []
        for number, text in enumerate(self._content.decode(errors="replace").split("\n"), 1):
            if tokens := tuple(_TOKEN.findall(_COMMENT.sub("", text))):
                scope = Scope("", "")
                each = Statement(self.path, scope, None, Role.PLAIN, number, number, 0, False)
                each.text, each.tokens, each.lines = text.strip(), tokens, {number}
                each.names = {token for token in tokens if token[0].isalpha()}
                if key := _SETTING.match(text):
                    each.sets = _meanings(key[1], found[-1].tokens if found else ())
                scope.statements.append(each)
                found.append(each)
        return found


def _meanings(key: str, above: tuple[str, ...]) -> set[str]:
    """Lists the names by which code may read a key of a configuration."""
    if key == "value" and "name" in above[-2:-1]:  # a variable, as Kubernetes writes it
        key = above[-1]
    # Libraries of settings take a prefix off, as in APP_CACHE_SIZE.
    bare = key.partition("_")[2] if key.isupper() and key.count("_") > 1 else key
    return {key, bare, key.rpartition(".")[2]}


class Source:
    """One version of one file."""

    def __init__(self, path: str, content: bytes) -> None:
        self.path, self.content = path, content
        self._mentions: dict[str, list[Statement]] = {}

    @cached_property
    def chunks(self) -> list[Chunk]:
        if len(self.content) > LARGEST_FILE or b"\0" in self.content:
            return []
        if parser := _parser_for(posixpath.splitext(self.path)[1]):
            return list(self._members(parser.parse(self.content).root_node, ""))
        return [_Lines(self.path, self.content)]

    @cached_property
    def _starts(self) -> list[int]:
        return [chunk.line for chunk in self.chunks]

    def at(self, line: int) -> Statement | None:
        """Returns the innermost statement that the line belongs to."""
        place = bisect_right(self._starts, line)
        statements = self.chunks[place - 1].statements if place else []
        around = [
            each
            for each in statements
            if each.line <= line <= each.last_line and each.role is not Role.CLASS
        ]
        on_it = [each for each in around if line in each.lines]
        return max(on_it or around[-1:], key=lambda each: len(each.calls), default=None)

    def mentioning(self, name: str) -> list[Statement]:
        """Returns all statements of the chunks that hold the name."""
        text = name.encode(errors="replace")
        if name in self._mentions or text not in self.content:
            return self._mentions.get(name, [])
        word = re.compile(rb"(?<!\w)%b(?!\w)" % re.escape(text))
        holding = (chunk for chunk in self.chunks if text in chunk.text and word.search(chunk.text))
        self._mentions[name] = [each for chunk in holding for each in chunk.statements]
        return self._mentions[name]

    def functions(self, name: str) -> list[Scope]:
        headers = (each for each in self.mentioning(name) if each.role is Role.HEADER)
        return [each.scope for each in headers if each.scope.name == name]

    @cached_property
    def imports(self) -> dict[str, str]:
        """Maps each name that the file imports to where it comes from."""
        chunks = (each for each in self.chunks if each.text.startswith((b"import", b"from ")))
        return {k: v for chunk in chunks for e in chunk.statements for k, v in e.imports.items()}

    def _members(self, container: Node, owner: str) -> Iterator[Chunk]:
        for node in container.named_children:
            inner, kind = node, node.type
            if kind in _WRAPPERS:
                inner = node.named_children[-1] if node.named_children else node
            if inner.type in _CLASSES and (body := inner.child_by_field_name("body")):
                name = _text(inner.child_by_field_name("name"))
                yield _ClassHead(self.path, name, node, body)
                yield from self._members(body, name)
            elif kind == "enum_body_declarations":
                yield from self._members(node, owner)
            elif kind not in _SKIPPED:
                yield Chunk(self.path, owner, node)


def is_parsed(path: str) -> bool:
    return _parser_for(posixpath.splitext(path)[1]) is not None


@cache
def _parser_for(suffix: str) -> Parser | None:
    import tree_sitter_go
    import tree_sitter_java
    import tree_sitter_python
    import tree_sitter_typescript
    from tree_sitter import Language, Parser

    for suffixes, grammar in (
        (".go", tree_sitter_go.language),
        (".java", tree_sitter_java.language),
        (".py", tree_sitter_python.language),
        (".ts .mts .cts", tree_sitter_typescript.language_typescript),
        (".tsx .js .jsx .mjs .cjs", tree_sitter_typescript.language_tsx),
    ):
        if suffix in suffixes.split():
            return Parser(Language(grammar()))
    return None


class _Walk:
    """Collects the statements of one chunk, in the order of the text."""

    def __init__(self, path: str, owner: str, left_out: Node | None = None) -> None:
        self.statements: list[Statement] = []
        self._path, self._owner, self._left_out = path, owner, left_out
        self._itself = ""  # a Go method's name for its receiver
        self._is_python = path.endswith(".py")

    def statement(
        self, node: Node, parent: Statement | None, scope: Scope, loops: int, is_in_function: bool
    ) -> None:
        while node.type == "labeled_statement" and node.named_child_count > 1:
            node = node.named_children[-1]
        kind = node.type
        if kind in _SKIPPED or (self._is_python and _is_docstring(node)):
            return
        role = _role_of(kind)
        if function := _function_in(node):
            scope = Scope(function[0], function[1] or self._owner)
            role, loops, is_in_function = Role.HEADER, 0, True
            if receiver := re.match(r"\((\w+) ", _text(node.child_by_field_name("receiver"))):
                self._itself = receiver[1]
        lines = node.start_point[0] + 1, node.end_point[0] + 1
        each = Statement(self._path, scope, parent, role, *lines, loops, is_in_function)
        each.text = _text(node).partition("\n")[0].rstrip(" {:;\r")
        self.statements.append(each)
        scope.statements.append(each)
        tokens: list[str] = []
        self._visit(node, each, tokens, loops + (role is Role.LOOP), is_in_function)
        each.tokens = tuple(tokens)
        if role is Role.HEADER:
            each.binds.discard(scope.name)
            each.sets = {scope.name}
        elif role is Role.IMPORT:
            each.imports = _imported(node)
        elif kind in ("expression_statement", "delete_statement"):
            each.sets |= _mutated(node) - {self._itself}

    def _visit(
        self, node: Node, into: Statement, tokens: list[str], loops: int, inside: bool
    ) -> None:
        kind = node.type
        if kind in _TEXTS or not node.child_count:
            text = _text(node)
            if kind in _TEXTS:
                tokens.append(f'"{text}')
            elif text not in _LAYOUT:
                tokens.append(text)
            if kind in _NAMES:
                into.names.add(text)
            into.lines.add(node.start_point[0] + 1)
            return
        if len(tokens) > _MOST_TOKENS:
            tokens.append(str(zlib.crc32(b"".join((node.text or b"").split()))))
            return
        inside = inside or kind in _LAMBDAS
        calls, start = len(into.calls), len(tokens)
        self._note(node, into, loops, inside)
        is_call = len(into.calls) > calls
        if kind in ("set", "set_comprehension"):  # Its braces are more than layout.
            tokens.append("{}")
        if kind == "parenthesized_expression" and _regroups(node):
            tokens.append("()")
        if kind in _COMPREHENSIONS or (kind in _LAMBDAS and _is_iterated(node)):
            loops += 1
        for place, child in enumerate(node.children):
            child_kind = child.type
            if child_kind in _SKIPPED or (self._is_python and child_kind in ("type", "->")):
                continue
            if self._left_out and child == self._left_out:
                continue
            first = len(self.statements)
            if child_kind in _BLOCKS:
                self._block(child, into, loops, inside)
            elif child.is_named and self._is_statement(node, child, place, inside):
                self.statement(child, into, into.scope, loops, inside)
            else:
                # What a loop runs over is worked out once.
                once = kind in _LOOPS and node.field_name_for_child(place) in ("right", "value")
                once = once or child_kind == "range_clause"
                self._visit(child, into, tokens, loops - once, inside)
            if kind == "if_statement" and node.field_name_for_child(place) == "alternative":
                for each in self.statements[first:]:
                    each.is_otherwise |= each.parent is into
        if is_call:
            for name, _ in into.calls[calls + 1 :]:
                into.takers.setdefault(name, set()).add(into.calls[calls][0])
        elif kind in _ENTRIES and node.named_children:
            key = _text(node.named_children[0]).strip("\"'")
            if kind == "pair" and not inside:
                into.sets.add(key)
            else:
                into.keys[key] = tokens[start + 1 :]

    def _block(self, block: Node, parent: Statement, loops: int, inside: bool) -> None:
        for child in block.named_children:
            if child.type in _BLOCKS:
                self._block(child, parent, loops, inside)
            else:
                self.statement(child, parent, parent.scope, loops, inside)

    def _is_statement(self, parent: Node, node: Node, place: int, inside: bool) -> bool:
        kind = node.type
        if kind in _CLAUSES or kind == "method_definition":
            return True
        if kind == "pair":  # each entry of a table of settings, or of functions, stands alone
            return not inside or _function_in(node) is not None
        is_body = kind.endswith(("_statement", "_declaration")) and kind not in _FUNCTIONS
        return is_body and (
            parent.type in _CLAUSES
            or parent.field_name_for_child(place) in ("body", "consequence", "alternative")
        )

    def _note(self, node: Node, into: Statement, loops: int, inside: bool) -> None:
        """Notes what the node calls, binds and sets."""
        kind = node.type
        if kind in _CALLED and (name := _last_name(node.child_by_field_name(_CALLED[kind]))):
            into.calls.append((name, loops))
        elif kind == "method_reference":
            into.calls.append((_text(node.children[-1]), loops + 1))
        elif kind == "explicit_constructor_invocation" and node.children[0].type == "this":
            into.calls.append((self._owner, loops))
        elif kind in ("arguments", "argument_list"):
            into.arguments += sum(each.type not in _SKIPPED for each in node.named_children)
        elif kind in ("parameters", "inferred_parameters", "typed_parameter"):
            into.binds.update(_text(each) for each in node.children if each.type == "identifier")
        if kind in _BOUND:
            is_local = inside or kind.startswith("parameter") or kind.endswith("parameter")
            for target in node.children_by_field_name(_BOUND[kind]):
                _bind(target, into.binds if is_local else into.sets, into.sets)


@cache
def _role_of(kind: str) -> Role:
    roles = (_LOOPS, Role.LOOP), (_BRANCHES, Role.BRANCH), (_EXITS, Role.EXIT)
    return next(
        (role for kinds, role in (*roles, (_IMPORTS, Role.IMPORT)) if kind in kinds), Role.PLAIN
    )


def _regroups(brackets: Node) -> bool:
    """Says whether the expression would mean something else without these brackets."""
    inner, outer = (
        _BINDING.get(_text(each and each.child_by_field_name("operator")))
        for each in (brackets.named_child(0), brackets.parent)
    )
    return inner is not None and outer is not None and inner < outer


def _text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def _is_docstring(node: Node) -> bool:
    is_alone = node.type == "expression_statement" and node.child_count == 1
    return is_alone and node.children[0].type in ("string", "concatenated_string", "ellipsis")


def _function_in(node: Node) -> tuple[str, str] | None:
    """Returns the name and Go's receiver, if the statement defines a function or assigns one."""
    while node.type in _WRAPPERS or node.type in (
        "lexical_declaration",
        "variable_declaration",
        "expression_statement",
    ):
        if not node.named_children:
            return None
        node = node.named_children[-1]
    if node.type in _FUNCTIONS:
        receiver = re.search(r"(\w+)(?:\[.*\])?\s*\)", _text(node.child_by_field_name("receiver")))
        return _text(node.child_by_field_name("name")), receiver[1] if receiver else ""
    parts = node.named_children
    if (
        len(parts) > 1
        and parts[-1].type in _LAMBDAS
        and (node.type in _BOUND or node.type == "pair")
    ):
        return (name, "") if (name := _last_name(parts[0])) else None
    return None


def _last_name(node: Node | None) -> str:
    """Returns `c` for `a.b.c` and for `a.c[i]`."""
    while node:
        if node.type in _MEMBER:
            node = node.child_by_field_name(_MEMBER[node.type])
        elif node.type in _INDEXED:
            node = node.named_children[0]
        elif node.type == "scoped_type_identifier":
            node = node.named_children[-1]
        else:
            return _text(node) if node.type in _NAMES else ""
    return ""


def _bind(target: Node, variables: set[str], fields: set[str]) -> None:
    if target.type in _NAMES:
        variables.add(_text(target))
    elif target.type in _MEMBER or target.type in _INDEXED:
        fields.update(filter(None, [_last_name(target)]))
    else:
        for part in target.named_children:
            _bind(part, variables, fields)


def _mutated(statement: Node) -> set[str]:
    """Names what a bare call or a deletion acts on: `items` in `self.items.append(x)`."""
    node = statement.named_children[0] if statement.named_children else statement
    if node.type in _CALLED:
        called = node.child_by_field_name("function") or node
        arguments = node.child_by_field_name("arguments")
        if _text(called) in ("delete", "clear") and arguments and arguments.named_children:
            node = arguments.named_children[0]
        else:
            on = called.child_by_field_name("object") or called.child_by_field_name("operand")
            is_mute = _CHANGES_NOTHING.match(
                _last_name(node.child_by_field_name(_CALLED[node.type]))
            )
            node = on if on and not is_mute else statement
    elif node.type == "unary_expression":  # JavaScript's `delete`
        node = node.children[-1]
    name = _last_name(node)
    # A bare `Objects` or `sort` is a class or a package, which a call does not change.
    is_static = node.type == "identifier" and (_CLASS_NAME.match(name) or name in _PACKAGES)
    return set() if is_static else {name} - {"", "self", "this"}


def _imported(node: Node) -> dict[str, str]:
    """Maps each name that an import binds to its module."""
    if origin := node.child_by_field_name("path"):  # Go
        module = _text(origin).strip('"')
        last = re.sub(r"[./]v\d+$", "", module).rpartition("/")[2].removeprefix("go-")
        return {_text(node.child_by_field_name("name")) or last: module}
    if origin := node.child_by_field_name("source"):  # JavaScript
        clause = _text(node).partition(_text(origin))[0]
        names = re.findall(r"\b(?!(?:import|from|as|type)\b)\w+\b(?!\s+as\b)", clause)
        return dict.fromkeys(names, _text(origin).strip("\"'"))
    found, origin = {}, node.child_by_field_name("module_name")
    java = (each for each in node.named_children if each.type == "scoped_identifier")
    for each in (*node.children_by_field_name("name"), *java):
        name, _, alias = _text(each).partition(" as ")
        bound = name.rpartition(".")[2] if each.type == "scoped_identifier" else name.split(".")[0]
        found[alias or bound] = _text(origin) or name
    return found


def _is_iterated(function: Node) -> bool:
    """Says whether a lambda is handed to something like `forEach`."""
    call = function.parent.parent if function.parent else None
    if not call or call.type not in _CALLED:
        return False
    return bool(_ITERATES.search(_last_name(call.child_by_field_name(_CALLED[call.type]))))
