import errno
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import openpyxl
import pytest
from exports import table
from faults import failing_at, states_after_a_kill
from helpers import AWKWARD_NAMES, FIXTURES, QUICK, read_rows, write_folder
from hypothesis import given
from hypothesis import strategies as st

import tailwise
from tailwise import TailwiseError
from tailwise.collection.labels.decisions import Decision
from tailwise.collection.labels.labels_file import LabelsFile
from tailwise.runs.run import Run

LABELS = st.sampled_from([None, "", "cat", 'a, "b"', "two\nlines", "007", *AWKWARD_NAMES])


def standing(path):
    home = path if path.is_dir() else path.parent
    return {d.path.removeprefix(f"{home}/"): d.label for d in LabelsFile(path).read()}


def decide(path, **labels):
    home = path if path.is_dir() else path.parent
    LabelsFile(path).append([Decision(str(home / f"{n}.png"), v) for n, v in labels.items()])


@given(st.lists(st.lists(st.tuples(st.sampled_from(["a", "=b", "c,d", "é"]), LABELS)), max_size=3))
def test_the_last_decision_about_an_image_stands(tmp_path_factory, batches):
    path, expected = tmp_path_factory.mktemp("labels") / "labels.csv", {}
    for batch in batches:
        LabelsFile(path).append([Decision(f"{path.parent}/{n}.png", v) for n, v in batch])
        expected |= {f"{name}.png": label for name, label in batch}
    assert standing(path) == {name: label for name, label in expected.items() if label is not None}


def test_the_first_format_still_opens():
    folder = FIXTURES / "labels-1"
    assert standing(folder / "review.csv") == {
        "pool/a.png": "=wasp",
        "pool/b.png": "",
        "pool/é, 1.png": "日本",
    }
    assert standing(folder / "round-1.csv") == {"pool/a.png": "ant", "pool/d.png": "bee"}
    first = LabelsFile(folder / "review.csv").read()[0]
    assert (first.digest, first.group, first.why) == ("0123456789abcdef" * 2, "site 1", "Rare.")


def test_a_project_can_move(tmp_path):
    LabelsFile(tmp_path / "a/l/l.csv").append([Decision(f"{tmp_path}/a/pool/x.png", "cat")])
    shutil.move(tmp_path / "a", tmp_path / "b")
    assert LabelsFile(tmp_path / "b/l/l.csv").read()[0].path == f"{tmp_path}/b/pool/x.png"


@pytest.mark.parametrize(
    "text",
    [
        "path,label\na.png,cat\nb.png,",
        "\ufeffPath;Label\r\na.png; cat \r\n;\r\nb.png;\r\n",
        "My labels\n\nspecies\tfile\tnotes\ncat\ta.png\tsure\n\tb.png\t\n",
    ],
)
def test_a_table_as_people_save_it_can_be_read_and_added_to(text, tmp_path):
    (path := tmp_path / "labels.csv").write_bytes(text.encode())
    assert standing(path) == {"a.png": "cat", "b.png": ""}
    decide(path, c="dog")
    decide(path, a=None)
    assert standing(path) == {"b.png": "", "c.png": "dog"}
    assert [copy.read_bytes() for copy in tmp_path.glob("*.original*")] == [text.encode()]


def test_an_empty_row_of_a_suggest_table_is_passed_over_even_after_more_is_added(tmp_path):
    path = shutil.copy(FIXTURES / "labels-1" / "round-1.csv", tmp_path / "labels.csv")
    decide(path, junk="")
    assert standing(path) == {"pool/a.png": "ant", "pool/d.png": "bee", "junk.png": ""}
    assert read_rows(path)[0]["suggested"] == "ant"


def test_a_folder_is_read_round_by_round_with_the_page_last(tmp_path):
    (tmp_path / "round-10.csv").write_text("path,label\na.png,ten\nb.png,ten\n")
    (tmp_path / "~$round-9.xlsx").write_text("a lock")
    book = openpyxl.Workbook()
    for row in (["path", "label"], ["a.png", "nine"], ["c.png", 9]):
        book.active.append(row)
    book.save(tmp_path / "round-9.xlsx")
    decide(tmp_path, b="page")
    assert standing(tmp_path) == {"a.png": "ten", "b.png": "page", "c.png": "9"}
    with pytest.raises(TailwiseError, match="cannot be saved"):
        LabelsFile(tmp_path / "round-9.xlsx").check_writable()


@pytest.mark.parametrize("torn", ["a.png", "a.png,", "a.png,do"])
def test_a_line_that_was_cut_short_changes_nothing(torn, tmp_path, capsys):
    decide(path := tmp_path / "labels.csv", a="cat")
    path.write_bytes(path.read_bytes() + torn.encode())
    assert standing(path) == {"a.png": "cat"}
    assert "cut short" in capsys.readouterr().err
    decide(path, b="dog")
    assert standing(path) == {"a.png": "cat", "b.png": "dog"}


def test_a_table_of_something_else_is_left_alone(tmp_path):
    (path := tmp_path / "counts.csv").write_text("site,count\n1,2\n")
    with pytest.raises(TailwiseError, match="no path column"):
        decide(path, a="cat")
    assert path.read_text() == "site,count\n1,2\n"


def test_a_kill_or_a_full_disk_saves_all_of_a_batch_or_none(tmp_path):
    decide(path := tmp_path / "out" / "labels.csv", a="cat")
    with failing_at(path.parent, 1, OSError(errno.ENOSPC, "full")), pytest.raises(OSError):  # noqa: PT011
        decide(path, b="dog", c="dog")
    assert standing(path) == {"a.png": "cat"}
    states = states_after_a_kill(path.parent, lambda: decide(path, b="x", c="x"), tmp_path / "s")
    assert {len(standing(state / "labels.csv")) for state in states} | {3} == {1, 3}


def test_two_processes_and_their_threads_lose_nothing(tmp_path):
    path = tmp_path / "labels.csv"
    program = (
        "import sys; from tailwise.collection.labels.labels_file import *; print(flush=True)\n"
        "for n in range(20): LabelsFile(sys.argv[1]).append([Decision(f'/other/{n}.png', 'x')])"
    )
    with subprocess.Popen([sys.executable, "-c", program, path], stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda n: decide(path, **{str(n): "y"}), range(20)))
    assert len(standing(path)) == 40


def test_a_link_keeps_leading_to_the_file(tmp_path):
    decide(real := tmp_path / "real.csv", a="cat")
    (link := tmp_path / "link.csv").symlink_to(real)
    stamp = LabelsFile(real).stamp()
    decide(link, b="dog")
    assert len(standing(real)) == 2
    assert LabelsFile(real).stamp() != stamp


@given(st.permutations(range(5)))
def test_sorting_the_rows_in_a_spreadsheet_changes_no_decision(tmp_path_factory, order):
    (path := tmp_path_factory.mktemp("labels") / "l.csv").write_text("path,label\na.png,typed\n")
    decide(path, a="wrong", b="dog")
    decide(path, a="right", b=None)
    header, *rows = path.read_text().splitlines(keepends=True)
    path.write_text("".join([header, *(rows[number] for number in order)]))
    assert standing(path) == {"a.png": "right"}


def test_accents_get_the_mark_that_excel_needs(tmp_path):
    decide(path := tmp_path / "labels.csv", a="cat")
    assert path.read_bytes().startswith(b"path,")
    decide(path, b="écureuil")
    decide(path, c="dog")
    assert path.read_bytes().startswith(b"\xef\xbb\xbfpath,")
    assert (standing(path)["b.png"], [*tmp_path.glob("*.original*")]) == ("écureuil", [])


@pytest.mark.parametrize(
    "start", ["E:\\line3\\new\\", "/home/me/new/", "new\\", "C:/old/line3/new/"]
)
def test_another_computers_paths_are_found_below_the_root(tmp_path, start):
    root = tmp_path / "line3"
    write_folder(root, {"new": 2, "a": 3, "b": 3})
    data = table(root / "t.csv", "path label", [(f, f.parent.name) for f in root.glob("[ab]/*")])
    labels = table(tmp_path / "my/l.csv", "path label", [(f"{start}0-{n}.png", "c") for n in "01"])
    LabelsFile(labels).append([Decision(str(root / "a/0-0.png"), "b")])
    tailwise.train(data, tmp_path / "run", labels=labels, root=root, **QUICK)
    found = {d.path: d.label for d in Run(tmp_path / "run").labels_file(labels).read()}
    assert found == {
        f"{root}/new/0-0.png": "c",
        f"{root}/new/0-1.png": "c",
        f"{root}/a/0-0.png": "b",
    }
    assert [row["label"] for row in read_rows(tmp_path / "run/manifest.csv")].count("c") == 2
    # A root that is given to predict counts for the labels that are given with it.
    moved = shutil.copytree(root, tmp_path / "elsewhere/line3")
    pool = table(tmp_path / "pool.csv", "path", [["new/0-0.png"]])
    tailwise.predict(tmp_path / "run", pool, tmp_path / "out.csv", labels=labels, root=moved)
    assert read_rows(tmp_path / "out.csv")[0]["checked"] == "true"
