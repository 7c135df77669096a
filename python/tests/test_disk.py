# SPDX-License-Identifier: MIT
"""Files and readers, against NumPy. tests/disk has the ring, the ranks and the failures."""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import libtensor as lt

ROWS = np.arange(1000 * 6, dtype=np.float32).reshape(1000, 2, 3)


def saved(path, array):
    np.save(path, array)
    return path


def joined(batches):
    return np.concatenate([np.asarray(batch) for batch in batches])


@pytest.fixture
def rows(tmp_path):
    return saved(tmp_path / "rows.npy", ROWS)


def test_a_file_is_written_and_read_at_any_offset(tmp_path):
    with lt.File(tmp_path / "data", writable=True) as file:
        file.write(lt.asarray(ROWS).mT, 5)
        file.sync()
        back = file.read_into(lt.zeros((999, 3, 2)), 5 + 24)
    assert (tmp_path / "data").read_bytes() == bytes(5) + ROWS.swapaxes(1, 2).tobytes()
    assert np.array_equal(back, ROWS.swapaxes(1, 2)[1:])
    with pytest.raises(ValueError, match="closed"):
        file.sync()


def test_files_of_every_format_follow_one_another(tmp_path):
    lt.save(tmp_path / "b.safetensors", {"x": ROWS[100:350]})
    (tmp_path / "d.bin").write_bytes(b"odd" + ROWS[600:].tobytes())
    paths = [
        saved(tmp_path / "a.npy", ROWS[:100]),
        saved(tmp_path / "empty.npy", ROWS[:0]),
        str(tmp_path / "b.safetensors"),
        saved(tmp_path / "c.npy", ROWS[350:600].astype(">f4")),
        lt.Source(tmp_path / "d.bin", dtype=lt.float32, row_shape=(2, 3), offset=3),
    ]
    with lt.Reader(paths, batch_size=64) as reader:
        batches = list(reader)
        assert [len(batch) for batch in batches] == [64] * 15 + [40]
        assert (len(reader), reader.epoch, reader.info().rows) == (16, 1, 1000)
    assert np.array_equal(joined(batches), ROWS)


@pytest.mark.parametrize("dtype", ["?", "u1", ">i2", "<f2", ">u4", ">f8"])
def test_each_width_and_byte_order_gives_the_values(tmp_path, dtype):
    array = np.asfortranarray((np.arange(300) % 251).astype(dtype).reshape(300, 1))
    assert np.array_equal(joined(lt.Reader(saved(tmp_path / "x.npy", array), 7)), array)


def test_columns_are_shuffled_together_and_anew_in_each_epoch(tmp_path):
    path = tmp_path / "both.safetensors"
    lt.save(path, {"x": ROWS, "y": np.arange(1000)})
    reader = lt.Reader({"x": path, "label": lt.Source(path, name="y")}, 100, seed=1)
    orders = []
    for _ in range(2):
        batches = list(reader)
        order = joined(batch["label"] for batch in batches)
        assert np.array_equal(np.sort(order), np.arange(1000))
        assert np.array_equal(joined(batch["x"] for batch in batches), ROWS[order])
        assert np.mean(abs(np.diff(order)) < 10) < 0.1
        orders.append(order)
    assert np.mean(orders[0] == orders[1]) < 0.1


def test_two_readers_with_one_seed_pair_their_rows_or_are_refused(tmp_path):
    labels = saved(tmp_path / "y.npy", np.arange(40))
    images = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.int64, (40, 1 << 18))
    images[:, 0] = np.arange(40)
    images.flush()
    x, y = lt.Reader(images.filename, 2, shuffle=True), lt.Reader(labels, 2, shuffle=True)
    with pytest.raises(RuntimeError, match=r"another order .* `window_rows` 32"):
        next(zip(x, y, strict=True))
    unrelated = lt.Reader(labels, 2, seed=1)
    next(unrelated)
    unrelated.load_state_dict(y.state_dict())
    with pytest.raises(RuntimeError, match="another order"):
        next(unrelated)
    x.seek(0)
    for image, label in zip(x, lt.Reader(labels, 2, shuffle=True, window_rows=32), strict=True):
        assert image[:, 0].tolist() == label.tolist()
    x.close()
    assert sorted(joined(y)) == list(range(40))


def test_a_batch_that_several_threads_gather_is_whole(tmp_path):
    array = np.arange(3000 * 100, dtype=np.int32).reshape(3000, 100)
    found = joined(lt.Reader(saved(tmp_path / "x.npy", array), 2000, shuffle=True))
    assert np.array_equal(found[np.argsort(found[:, 0])], array)


def test_the_blocks_of_a_window_come_from_all_over_the_data(tmp_path):
    path = saved(tmp_path / "x.npy", np.arange(20000))
    first = np.asarray(next(lt.Reader(path, 1000, seed=3, block_rows=10, window_rows=1000)))
    assert len(set(first // 2000)) == 10


def test_a_seeds_order_is_the_one_that_old_checkpoints_rely_on(tmp_path):
    reader = lt.Reader(
        saved(tmp_path / "x.npy", np.arange(100)), 8, seed=7, block_rows=3, window_rows=12
    )
    reader.seek(2, 1)
    assert next(reader).tolist() == [63, 84, 82, 5, 38, 21, 79, 74]


@pytest.mark.parametrize("taken", [0, 3, 10])
def test_a_checkpoint_resumes_with_the_same_batches(rows, tmp_path, taken):
    reader, resumed = lt.Reader(rows, 100, seed=1), lt.Reader(rows, 100, shuffle=True)
    for _ in range(taken):
        next(reader)
    lt.save(tmp_path / "job.safetensors", {"step": lt.asarray(3), **reader.state_dict()})
    resumed.load_state_dict(lt.load(tmp_path / "job.safetensors"))
    reader.seek(0)
    expected = [*reader, *reader][taken:]
    found = [batch for _ in range(resumed.epoch, 2) for batch in resumed]
    assert np.array_equal(joined(found), joined(expected))
    with pytest.raises(ValueError, match=r'"reader.batch_size" is 100, and the reader.s is 50'):
        lt.Reader(rows, 50, seed=1).load_state_dict(reader.state_dict())


def test_a_loop_that_never_sees_the_end_of_an_epoch_loses_no_epoch(rows):
    reader = lt.Reader(rows, 300)
    for _ in range(2):
        assert len(list(zip(range(len(reader)), reader, strict=False))) == 4


def test_an_iterator_ends_with_its_epoch(rows):
    batches = iter(lt.Reader(rows, 250))
    assert [len(list(itertools.islice(batches, 2))) for _ in range(4)] == [2, 2, 0, 0]


def test_loops_that_share_a_reader_end_with_the_same_epoch(rows):
    reader = lt.Reader(rows, 250)
    outer = iter(reader)
    batches = [next(outer), *reader, *outer]
    assert np.array_equal(joined(batches), ROWS)
    assert np.array_equal(joined(reader), ROWS)


@pytest.mark.parametrize("cached", [False, True])
def test_reads_outlive_the_thread_that_started_them(rows, cached):
    reader, batches = lt.Reader(rows, 100, ring_bytes=1, cached=cached), []
    for _ in range(len(reader)):
        with ThreadPoolExecutor(1) as thread:
            batches.append(thread.submit(next, reader).result())
    assert np.array_equal(joined(batches), ROWS)


def test_a_compiled_function_that_reads_gets_each_batch(rows):
    reader = lt.Reader(rows, 100)
    first_value = lt.compile(lambda: next(reader)[0, 0, 0] + 1)
    assert [first_value().item() for _ in range(5)] == [1, 601, 1201, 1801, 2401]


def test_batches_go_to_the_device(rows):
    batches = list(lt.Reader(rows, 300, device="reference"))
    assert {str(batch.device) for batch in batches} == {"reference"}
    assert np.array_equal(joined(lt.to_device(batch, "cpu") for batch in batches), ROWS)


def test_a_file_that_is_rewritten_is_an_error(rows):
    reader = lt.Reader(rows, 100)
    np.save(rows, ROWS + 1)
    os.utime(rows, ns=(0, 0))
    with pytest.raises(RuntimeError, match=r'rows.npy" at offset 0: the file has changed'):
        next(reader)


def test_what_cannot_be_read_says_why(rows, tmp_path):
    lt.save(tmp_path / "two.safetensors", {"x": ROWS, "y": ROWS})
    lt.save(tmp_path / "int8.safetensors", {"w": lt.quantize(lt.ones((4, 4)), 0.5)})
    (tmp_path / "cut.npy").write_bytes(rows.read_bytes()[:-1])
    (tmp_path / "long.npy").write_bytes(rows.read_bytes() + b"!")
    (tmp_path / "raw").write_bytes(bytes(10))
    short = saved(tmp_path / "short.npy", ROWS[:, 0][:5])
    cases = [
        (saved(tmp_path / "f.npy", np.asfortranarray(ROWS)), "f.npy.* Fortran order"),
        (saved(tmp_path / "scalar.npy", np.float32(1)), "has no rows"),
        ([rows, short], r"short.npy. has rows of f32 \[3\], but .* f32 \[2, 3\]"),
        ([rows, saved(tmp_path / "f64.npy", ROWS.astype(float))], "rows of f64"),
        ({"x": rows, "y": short}, "has 5 rows, but column 0 has 1000"),
        (tmp_path / "two.safetensors", 'by `name` .the file has "x", "y"'),
        (lt.Source(tmp_path / "int8.safetensors", name="w"), "quantized"),
        (tmp_path / "cut.npy", "cut.npy.* cut off"),
        (tmp_path / "long.npy", "1 stray bytes"),
        (tmp_path / "raw", "neither npy nor safetensors"),
        (lt.Source(tmp_path / "raw", dtype=lt.int32), "10 bytes are not whole rows of 4"),
        (lt.Source(rows, rows=1001), "only 1000"),
        (tmp_path / "absent", "absent"),
        (tmp_path, "directory"),
        ([], "empty"),
        ({rows}, "sort it"),
    ]
    for paths, cause in cases:
        with pytest.raises((ValueError, TypeError, OSError), match=f"Reader: .*{cause}"):
            lt.Reader(paths, 10)
