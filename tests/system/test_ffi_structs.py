"""Generated struct types, passed and returned by value, against a C compiler."""

import itertools
import random
import shutil
import subprocess

import pytest
from transcripts import check

C_TYPES = {
    "i8": "int8_t",
    "u16": "uint16_t",
    "i32": "int32_t",
    "i64": "int64_t",
    "f32": "float",
    "f64": "double",
}
# A type is a key of C_TYPES, a tuple (length, element) for an array, or a list of a struct's fields.
FIXED_TYPES = [
    [(2, (2, "f32"))],
    [(2, (1, "f64"))],
    [(2, (2, "f64"))],
    [(1, (1, (3, "f32"))), "i32"],
    [(2, [(2, "f32")])],
    [(3, (5, "i8"))],
    [(3, (3, "f64"))],
    ["i64", (1, (2, "f32"))],
    ["f32", [], "i8"],
    ["i32", "f32", "f32"],
    ["i8", "f64"],
    ["f64", "i64"],
]


def generate_type(generator, scalars, depth):
    choice = generator.random()
    if depth == 0 or choice < 0.25:
        return generator.choice(scalars)
    if choice < 0.75:
        return generator.choice([1, 2, 2, 3]), generate_type(generator, scalars, depth - 1)
    return generate_struct(generator, scalars, depth - 1)


def generate_struct(generator, scalars, depth):
    return [generate_type(generator, scalars, depth) for _ in range(generator.choice([1, 1, 2, 3]))]


def generate_cases():
    """A struct, and the arguments before it, which use up some or all of the registers."""
    generator = random.Random(14)
    structs = FIXED_TYPES + [
        generate_struct(generator, generator.sample(list(C_TYPES), generator.randint(1, 3)), 3)
        for _ in range(300)
    ]
    cases = [(struct, []) for struct in FIXED_TYPES]
    for leading in (
        ["f64"] + ["i64"] * 5,
        ["f64"] * 8 + ["i8"] * 5,
        [["i8", "f64"]] * 5,
        [[(3, "i64")], "f32"],
    ):
        cases += [(struct, leading) for struct in FIXED_TYPES]
    return cases + [
        (struct, ["i64"] * generator.randrange(8) + ["f64"] * generator.randrange(10)) for struct in structs
    ]


CASES = generate_cases()


def spell_type(c_type):
    if isinstance(c_type, list):
        return "{" + ",".join(map(spell_type, c_type)) + "}"
    return f"[{c_type[0]}]{spell_type(c_type[1])}" if isinstance(c_type, tuple) else c_type


def declare_variable(c_type, name):
    if isinstance(c_type, list):
        fields = "".join(f"{declare_variable(field, f'f{index}')}; " for index, field in enumerate(c_type))
        return f"struct {{ {fields}}} {name}"
    if isinstance(c_type, tuple):
        return declare_variable(c_type[1], f"{name}[{c_type[0]}]")
    return f"{C_TYPES[c_type]} {name}"


def list_scalars(c_type, expression):
    """The C expression for each scalar in a variable, in order."""
    if isinstance(c_type, str):
        return [expression]
    if isinstance(c_type, list):
        children = [(field, f"{expression}.f{index}") for index, field in enumerate(c_type)]
    else:
        children = [(c_type[1], f"{expression}[{index}]") for index in range(c_type[0])]
    return [scalar for child in children for scalar in list_scalars(*child)]


def spell_value(c_type, numbers):
    if isinstance(c_type, str):
        return str(next(numbers))
    children = c_type if isinstance(c_type, list) else [c_type[1]] * c_type[0]
    return "⟨" + ",".join(spell_value(child, numbers) for child in children) + "⟩"


def define_functions(index, struct, leading):
    """`count` returns the number of wrong scalars among its arguments. `make` returns a struct."""
    parameters = "".join(
        f"{declare_variable(c_type, f'a{position}')}, " for position, c_type in enumerate(leading)
    )
    fields = list_scalars(struct, "s")
    scalars = [
        name for position, c_type in enumerate(leading) for name in list_scalars(c_type, f"a{position}")
    ]
    scalars += [*fields, "last"]
    errors = " + ".join(f"({name} != {value})" for name, value in zip(scalars, count_values(), strict=False))
    stores = "".join(f"{name} = {value}; " for name, value in zip(fields, count_values(), strict=False))
    return (
        f"typedef {declare_variable(struct, f'S{index}')};\n"
        f"int32_t count{index}({parameters}S{index} s, float last) {{ return {errors}; }}\n"
        f"S{index} make{index}(void) {{ S{index} s; {stores}return s; }}\n"
    )


def count_values():
    return itertools.cycle(range(1, 128))


@pytest.fixture(scope="module")
def library_directory(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    directory = tmp_path_factory.mktemp("structs")
    functions = [define_functions(index, *case) for index, case in enumerate(CASES)]
    (directory / "structs.c").write_text("#include <stdint.h>\n" + "".join(functions))
    subprocess.run(
        ["cc", "-w", "-shared", "-fPIC", "-o", "structs.so", "structs.c"], cwd=directory, check=True
    )
    return directory


@pytest.mark.parametrize("index", range(len(CASES)))
def test_struct_by_value(library_directory, index):
    struct, leading = CASES[index]
    parameters = [*leading, struct, "f32"]
    signature = ",".join(f'"{spell_type(parameter)}"' for parameter in parameters)
    arguments = spell_value(parameters, count_values())
    check(f'f←"structs.so"•FFI⟨"i32","count{index}",{signature}⟩ ⋄ F {arguments} → 0', library_directory)
    expected = spell_value(struct, count_values())
    check(f'f←"structs.so"•FFI⟨"{spell_type(struct)}","make{index}"⟩ ⋄ F⟨⟩ → {expected}', library_directory)
