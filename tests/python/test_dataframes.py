"""Polars, Arrow and Dask data gives what the same pandas data gives."""

import datetime
import decimal
import math
import subprocess
import sys

import numpy as np
import pytest

import rasher

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
blocks = pytest.importorskip("rasher.dask")

DATE = datetime.datetime(2020, 1, 1)
# An Arrow array, and the BQN source of its value or the pattern of its error.
COLUMNS = [
    (pa.array([1, -2, 2**53]), "1‿¯2‿(2⋆53)"),
    (pa.array([200, 255], pa.uint8()), "200‿255"),
    (pa.array([0.5, math.inf], pa.float32()), "0.5‿∞"),
    (pa.array([None, 1, 2])[1:], "1‿2"),
    (pa.array([False, True, False, True])[1:], "1‿0‿1"),
    (pa.array(["F", "T"]), '"F"‿"T"'),
    (pa.array(["ab", "", "c\0"], pa.large_string()), '⟨"ab", "", "c"∾@⟩'),
    (pa.array(["x", "y", "x"]).dictionary_encode(), '"x"‿"y"‿"x"'),
    (pa.array([b"a", b"b"]), '"a"‿"b"'),
    (pa.array([[1, 2], [3, 4]]), "⟨1‿2, 3‿4⟩"),
    (pa.array([[1, 2], [3, 4]], pa.list_(pa.int64(), 2)), "⟨1‿2, 3‿4⟩"),
    (pa.array([], pa.string()), "⟨⟩"),
    (pa.array([], pa.int64()), "⟨⟩"),
]
REFUSED_COLUMNS = [
    (pa.array([1, None, 3]), ValueError, "missing"),
    (pa.array([1.5, None]), ValueError, "missing"),
    (pa.array([True, None]), ValueError, "missing"),
    (pa.array(["a", None]), ValueError, "missing"),
    (pa.array([None, None]), ValueError, "missing"),
    (pa.array([2**53 + 1, 0]), ValueError, "2..53"),
    (pa.array([2**64 - 1], pa.uint64()), ValueError, "2..53"),
    (pa.array([[2**53 + 1]]), ValueError, "2..53"),
    (pa.array([[1, None]]), TypeError, "None"),
    (pa.array([DATE]), TypeError, "dates"),
    (pa.array([DATE], pa.timestamp("ns", "UTC")), TypeError, "dates"),
    (pa.array([DATE.date()]), TypeError, "dates"),
    (pa.array([DATE.time()]), TypeError, "dates"),
    (pa.array([DATE - DATE]), TypeError, "durations"),
    (pa.array([decimal.Decimal("0.1")]), TypeError, "Decimal"),
]


def convert_to_pandas(data):
    return data.to_pandas(types_mapper=pd.ArrowDtype)


COLUMN_TYPES = {
    "arrow": lambda array: array,
    "chunked": lambda array: pa.chunked_array([array[:1], array[1:]]),
    "polars": pl.Series,
    "pandas": convert_to_pandas,
    "dask": lambda array: dd.from_pandas(convert_to_pandas(array), npartitions=2),
}
TABLE_TYPES = {
    "arrow": pa.table,
    "batch": pa.record_batch,
    "polars": lambda columns: pl.DataFrame(pa.table(columns)),
    "pandas": lambda columns: convert_to_pandas(pa.table(columns)),
    "dask": lambda columns: dd.from_pandas(convert_to_pandas(pa.table(columns)), npartitions=2),
}


def convert_directly(value):
    return rasher.eval("x", x=value)


def convert_by_blocks(value):
    return blocks.fold_blocks("⊢", "∾", value).compute(scheduler="synchronous")


each_route = pytest.mark.parametrize("convert", [convert_directly, convert_by_blocks])


@each_route
@pytest.mark.parametrize("library", COLUMN_TYPES)
@pytest.mark.parametrize(("array", "expected"), COLUMNS)
def test_column(convert, library, array, expected):
    assert rasher.eval(f"x≡{expected}", x=convert(COLUMN_TYPES[library](array)))


@each_route
@pytest.mark.parametrize("library", TABLE_TYPES)
def test_table(convert, library):
    make_table = TABLE_TYPES[library]
    table = make_table({"a": [1, 2], "b": [0.5, 1.5], "c": ["x", "y"], "d": [True, False]})
    assert convert(table).tolist() == [[1, 0.5, "x", 1], [2, 1.5, "y", 0]]
    assert convert(make_table({"a": [1, 2], "b": [3, 4]})).tolist() == [[1, 3], [2, 4]]
    assert convert(make_table({"a": ["x", "y"]})).tolist() == [["x"], ["y"]]
    assert rasher.eval('x≡≍˘"x"‿"y"', x=convert(make_table({"a": ["x", "y"]})))
    assert convert(make_table({"a": pa.array([], "int8"), "b": pa.array([], "string")})).shape == (0, 2)


@each_route
@pytest.mark.parametrize("library", [*COLUMN_TYPES, *(f"{name} table" for name in TABLE_TYPES)])
@pytest.mark.parametrize(("array", "error", "pattern"), REFUSED_COLUMNS)
def test_refused_column(convert, library, array, error, pattern):
    if library in COLUMN_TYPES:
        value = COLUMN_TYPES[library](array)
    else:
        value = TABLE_TYPES[library.split()[0]]({"a": array, "b": [0.5] * len(array)})
    with pytest.raises(error, match=pattern):
        convert(value)


def test_nan_is_a_number():
    for column in pl.Series([1, math.nan], dtype=float), pa.array([1, math.nan]), pd.Series([1, math.nan]):
        assert rasher.eval("=˜x", x=column) == [1, 0]


def test_wide_integers_and_scalars():
    assert convert_directly(pl.Series([1, 2], dtype=pl.Int128)) == [1, 2]
    scalars = [pa.scalar(2), pa.scalar("a"), pa.scalar(True), pa.scalar([1, 2]), da.ones(3).sum()]
    assert convert_directly(scalars).tolist() == [2, "a", 1, [1, 2], 3]
    with pytest.raises(ValueError, match="missing"):
        convert_directly(pa.scalar(None, pa.int64()))


@each_route
def test_masks_are_not_dropped(convert):
    masked = np.ma.array([1, 2, 3, 4], mask=[0, 0, 1, 0])
    for value in masked, da.from_array(masked, 2), da.ma.masked_equal(da.arange(4, chunks=2), 3):
        with pytest.raises(ValueError, match="masked"):
            convert(value)
    assert convert(da.from_array(np.ma.array([1, 2]), 1)) == [1, 2]


def test_map_blocks_on_partitions():
    frame = dd.from_pandas(pd.DataFrame({"a": [1, 2, 3], "b": [0.5, 1, 2]}), npartitions=2)
    assert blocks.map_blocks("+´˘", frame).compute().tolist() == [1.5, 3, 5]


@pytest.mark.parametrize(
    ("module", "constructor", "absent"), [("polars", "Series", "pyarrow"), ("pyarrow", "array", "polars")]
)
def test_no_other_library_is_needed(module, constructor, absent):
    script = f"""if 1:
        import sys
        class Blocker:
            def find_spec(self, name, *arguments):
                if name in ("pandas", "{absent}"):
                    raise ModuleNotFoundError(name)
        sys.meta_path.insert(0, Blocker())
        import rasher, {module}
        print(rasher.eval("x", x=[{module}.{constructor}(it) for it in (["a"], [True], [2])]).tolist())
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[['a'], [1], [2]]\n"
