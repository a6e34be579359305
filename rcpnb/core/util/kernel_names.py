"""Short forms of kernel names, and the patterns that match them."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import zip_longest

from rcpnb.core.errors import OptionError, suggestion

# A program's own namespaces stay, since they may be all that tells two kernels apart.
_LIBRARIES = r"at|c10|ck|cub|cute|cutlass(?:__\w+)?|dpctl|dpnp|Eigen|Kokkos|oneapi|rocprim|std|sycl|thrust"
_SHARED_PARTS = re.compile(rf"^void |\[abi:\w+\]|\(anonymous namespace\)::|(?<![\w:])(?:{_LIBRARIES})::(?:\w+::)*")
_BRACKETS = re.compile(r"[()>]|(?<=\w)<")  # after anything but a name, < compares
# Only a template's name has its return type, which may be an expression such as std::enable_if<...>::type.
_RETURN_TYPE = re.compile(r"(?:decltype )?\S+ (?=[\w:(.)]+<)")
#: A name of the first length stays whole. One of more than the second is cut.
_SHORT, _LONGEST = 44, 64
_DECLARATION = re.compile(r"((?:[\w:]|<\.*+>?)++)(\(\.*+\)?)?( \[clone .*)?")
_NUMBER = re.compile(r" #\d+$")
_WORDS = re.compile(r"[A-Za-z_]\w*")
#: Template arguments that say how a library launches a kernel or what its types are, and not what it computes.
_PLUMBING = re.compile(
    r"(un)?signed|bool|char|short|int|long|float|double|void|const|true|false|operator|lambda|auto|func|parm|type|u|ul|l"
    r"|B?[Ff]loat\d+(_e\d\w+|_t)?|Half|_*(nv_|hip_)?(b?float16|half)(_t|2)?|[Aa]rray|tuple|complex|OpaqueType|(integral_)?constant"
    r"|gpu_kernel\w*|TensorIterator\w*|\w*OffsetCalculator|(Load|Store)With\w+|[AB]?(Unary|Binary)Functor|ReduceOp"
    r"|func_wrapper_t|TensorList\w*|Scalar|\w*DataType\w*|\w+_internal|\w*[Pp]arams\w*|\w+_traits"
)


def numbered(name: str, number: int) -> str:
    """Different kernels may have one name. From the second on, each has its number."""
    return f"{name} #{number}" if number > 1 else name


def unnumbered(name: str) -> str:
    """As in the kernel's source."""
    return _NUMBER.sub("", name)


def _number(name: str) -> str:
    return name[len(unnumbered(name)) :]


@lru_cache(maxsize=4096)
def short_name(name: str) -> str:
    """A C++ name without its parameters. Of a long list of template arguments, only what says what it computes."""
    if number := _number(name):
        return short_name(unnumbered(name)) + number
    plain = unqualified(name)
    outline = _outline(plain)
    if len(plain) <= _SHORT or not (declared := _DECLARATION.fullmatch(outline)):
        return plain
    plain, outline = plain[: declared.end(1)], declared[1]
    if len(plain) <= _SHORT or "<" not in plain:
        return plain
    function = re.sub(r"<\.*>?", "", outline)
    words = [word for word in _WORDS.findall(plain, plain.index("<")) if not _PLUMBING.fullmatch(word)]
    if not (telling := [word for word in dict.fromkeys(words) if word not in function.split("::")]):
        return function
    if re.fullmatch(r"Kernel2?|device_kernel", function):  # CUTLASS
        return str(telling[0])
    # PyTorch runs hundreds of operations through a few kernels, so the operation comes first.
    if re.fullmatch(r"\w*(elementwise|reduce|multi_tensor_apply)_kernel\w*", function):
        return f"{telling[0]} in {function}"
    return f"{function}<{telling[0]}>"


def distinct_names(names: Iterable[str]) -> dict[str, str]:
    """A short name for each. Those that would be equal end with the parts in which they differ."""
    alike = defaultdict(list)
    for name in dict.fromkeys(names):
        short = short_name(name)
        alike[short if len(short) <= _LONGEST else f"{short[: _LONGEST - 12]}…"].append(name)
    found: dict[str, str] = {}
    for short, own in alike.items():
        marks = _differences(own)
        found |= {name: f"{short} [{', '.join(marks[name])}]" if marks[name] else short for name in own}
    # Names may differ only in their punctuation, or in too many places to list.
    uses, numbers = Counter(found.values()), Counter[str]()
    for name in sorted(name for name, short in found.items() if uses[short] > 1):
        numbers[found[name]] += 1
        found[name] += f" #{numbers[found[name]]}"
    return found


def _differences(names: list[str], most: int = 2) -> dict[str, list[str]]:
    """For each, its word at the first place where the names differ, and so on among those that share that word."""
    if len(names) < 2 or not most:
        return {name: [] for name in names}
    words = [re.findall(r"[^\W_]+" if name.isidentifier() else r"\w+", unqualified(name)) for name in names]
    differing = next((column for column in zip_longest(*words, fillvalue="") if len(set(column)) > 1), None)
    groups = defaultdict(list)
    for name, word in zip(names, differing or [], strict=False):
        groups[word].append(name)
    found: dict[str, list[str]] = {name: [] for name in names}
    for word, own in groups.items():
        found |= {name: [word[:20]] * bool(word) + rest for name, rest in _differences(own, most - 1).items()}
    return found


def bare_name(name: str) -> str:
    """The function's own, as in ``gemm`` for ``void blas::gemm<float>(float*)``."""
    qualified = re.sub(r"<\.*>?", "", _outline(unqualified(unnumbered(name)))).partition("(")[0]
    return re.split(r"[ :]", qualified.rstrip())[-1] or name


def bare_label(name: str) -> str:
    """The bare name with the kernel's number."""
    return bare_name(name) + _number(name)


def unqualified(name: str) -> str:
    """Without the return type and libraries' namespaces, with which many C++ kernels begin alike."""
    returned = _RETURN_TYPE.match(_outline(name)) if "<" in name and not name.startswith("void ") else None
    return _SHARED_PARTS.sub("", name[returned.end() :] if returned else name)


def matches(kernel: str, patterns: Sequence[str]) -> bool:
    """A name without a number matches all kernels that have it. ``name #1`` is the first alone."""
    own, number = unnumbered(kernel), _number(kernel) or " #1"
    forms = {own, bare_name(own)}
    wanted = [unnumbered(pattern) for pattern in patterns if _number(pattern) in ("", number)]
    return any(each in (own, short_name(own)) or any(fnmatchcase(form, each) for form in forms) for each in wanted)


def matching(kernels: Iterable[str], pattern: str) -> list[str]:
    """A whole name does not also stand for the kernels whose bare name it is."""
    found = [kernel for kernel in kernels if matches(kernel, [pattern])]
    return [kernel for kernel in found if unnumbered(kernel) == unnumbered(pattern)] or found


def chosen_kernels(kernels: Collection[str], pattern: str) -> list[str]:
    """Those that a user means by a pattern. It is an error if there are none."""
    if found := matching(kernels, pattern):
        return found
    hint = suggestion(pattern, set(map(bare_name, kernels))) if len(kernels) else ""
    raise OptionError(f"No kernel in this profile matches {pattern!r}. {hint}".rstrip())


def _outline(name: str) -> str:
    """With a dot for each character inside brackets. Within round ones, < and > need not pair up."""
    characters, closers, opened_at = list(name), list[str](), 0
    for match in _BRACKETS.finditer(name):
        if closers and match[0] == closers[-1]:
            closers.pop()
            if not closers:
                characters[opened_at : match.start()] = "." * (match.start() - opened_at)
        elif match[0] == "(" or (match[0] == "<" and ")" not in closers):
            opened_at = opened_at if closers else match.end()
            closers.append(")" if match[0] == "(" else ">")
    return "".join(characters[:opened_at]).ljust(len(name), ".") if closers else "".join(characters)


def without_templates(text: str) -> str:
    """Without the arguments of templates, which may have brackets and commas of their own."""
    depth, kept = 0, []
    for part in re.split("([<>])", text):
        depth += part == "<"
        kept += [part] * (not depth)
        depth -= part == ">" and depth > 0
    return "".join(kept)
