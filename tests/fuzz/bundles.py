"""A fuzzer's input is one string of bytes, so several files are joined by lines that name them."""

import re

_NAME = re.compile(rb"\n--8<-- ((?:\w[\w.-]{0,60}/)?\w[\w.-]{0,60})\n")


def pack(files):
    encoded = {name: each.encode() if isinstance(each, str) else bytes(each) for name, each in files.items()}
    return b"".join(b"\n--8<-- %s\n%s" % (name.encode(), content) for name, content in encoded.items())


def unpack(bundle):
    _, *parts = _NAME.split(bundle)
    return {name.decode(): content for name, content in zip(parts[::2], parts[1::2], strict=True)}


def write(files, folder):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def read(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()}
