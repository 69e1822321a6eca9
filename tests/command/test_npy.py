"""Files as NumPy writes them, and files that are not what they claim."""

import pickle
import resource

import ml_dtypes
import numpy as np
import pytest

RUN = ("run", "swiglu_quant", "--x", "x.npy", "--out", "out")


@pytest.fixture
def x(rng):
    return rng.normal(size=(3, 5, 16)).astype(np.float32)


def outputs(directory):
    return {path.name: path.read_bytes() for path in (directory / "out").iterdir()}


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f2", ">f2"])
def test_every_form_of_a_file_gives_the_same_result(command, tmp_path, x, version, order, dtype):
    x = x.astype(np.float16)
    command.run("swiglu_quant", x=x.astype(np.float32))
    expected = outputs(tmp_path)
    with open(tmp_path / "x.npy", "wb") as file:
        np.lib.format.write_array(file, np.asarray(x, dtype, order=order), version)
    command(*RUN)
    assert outputs(tmp_path) == expected


@pytest.mark.parametrize("saved_as", [ml_dtypes.bfloat16, np.uint16, np.int16])
@pytest.mark.parametrize("name", ["bf16", "bfloat16", "x=bf16"])
def test_dtype_names_raw_bits(command, x, saved_as, name):
    x = x.astype(ml_dtypes.bfloat16)
    expected = command.run("swiglu_quant", x=x.astype(np.float32))
    got = command.run("swiglu_quant", "--dtype", name, x=x.view(saved_as))
    np.testing.assert_equal(got, expected)


def test_unnamed_bits_and_names_that_do_not_fit_are_refused(command, tmp_path, x):
    np.save(tmp_path / "x.npy", x.astype(ml_dtypes.bfloat16))
    assert "--dtype x=bf16" in command(*RUN, status=1)
    np.save(tmp_path / "x.npy", x.astype(np.float16))
    assert "converts nothing" in command(*RUN, "--dtype", "bf16", status=1)
    assert "does not hold bf16" in command(*RUN, "--dtype", "x=bf16", status=1)
    np.save(tmp_path / "x.npy", x.astype(np.float64))
    assert "x is f64, but its dtype must be one of" in command(*RUN, status=1)


def test_a_file_cut_anywhere_is_refused(command, tmp_path, x):
    np.save(tmp_path / "x.npy", x)
    whole = (tmp_path / "x.npy").read_bytes()
    for length in [1, 5, 6, 7, 9, 10, 40, 127, 128, len(whole) - 1]:
        (tmp_path / "x.npy").write_bytes(whole[:length])
        assert "x.npy: it is truncated" in command(*RUN, status=1)
    assert not (tmp_path / "out").exists()


def with_header(text):
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode()


def with_shape(text):
    return with_header(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {text}}}")


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "empty"),
        (b"1,2,3,4\n", "not a .npy file"),
        (b"PK\x03\x04....", "zip archive"),
        (pickle.dumps([1, 2], protocol=4), "pickle"),
        (b"\x93NUMPY\x04\x00", "format version 4"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff", "over 1 MiB"),
        (with_header("{'descr': '<f4'}"), "damaged"),
        (with_header("{'descr': '<f4"), "damaged"),
        (with_shape("(-1, 2)"), "damaged"),
        (with_shape("(1,1,1,1,1,1,1,1,2)"), "more than 8 dimensions"),
        (with_shape("(99999999999999999999,)"), "64 bits"),
        (with_shape("(4294967296, 4294967296)"), "2^63"),
        (with_shape("(1000000, 1000000)"), "truncated"),
        (np.array([None, 1]), "pickled"),
        (np.array(["a", "b"]), "strings"),
        (np.zeros(2, "f4,i4"), "structured"),
        (np.zeros(2, "V3"), "no operator takes"),
    ],
)
def test_a_bad_file_gets_its_cause(command, tmp_path, contents, cause):
    if isinstance(contents, bytes):
        (tmp_path / "x.npy").write_bytes(contents)
    else:
        np.save(tmp_path / "x.npy", contents)
    assert cause in command(*RUN, status=1)


def test_a_missing_file_or_a_directory_gets_its_cause(command, tmp_path):
    assert "No such file" in command(*RUN, status=1)
    (tmp_path / "x.npy").mkdir()
    assert "Is a directory" in command(*RUN, status=1)


def test_outputs_are_written_whole_or_not_at_all(command, tmp_path, x):
    command.run("swiglu_quant", x=x)
    before = outputs(tmp_path)
    np.save(tmp_path / "x.npy", np.ones((2000, 2), np.float32))  # y fits the limit; scale does not

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    assert "scale.npy: File too large" in command(*RUN, status=1, preexec_fn=limit)
    assert outputs(tmp_path) == before
