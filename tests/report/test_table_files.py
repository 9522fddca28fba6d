"""Saved tables and reports, read back."""

import base64
import io
import re
import shutil
import subprocess
import sys
import warnings
from html.parser import HTMLParser

import docx
import numpy as np
import openpyxl
import pandas as pd
import pytest
from support import close, dataset, quietly, simulated

from glmlogit import MissingExtraError, OptionError, clogit, compare, logit, mnlogit
from glmlogit.report.formats.latex import escaped, extra_needs

FORMATS = ["docx", "xlsx", "csv", "html", "tex", "md", "txt"]
AWKWARD = ["<b>", "a|b", "50% & $x_1$", "[a]", "=1+1", "≥65", "年龄", "*a* \\ ~^#{}", "#N/A"]


class Cells(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.rows, self.tags, self.text, self.inside = [], [], "", False
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self.rows += [[]] * (tag == "tr")
        self.inside = tag in ("td", "th")
        if self.inside:
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        self.inside = False

    def handle_data(self, data):
        self.text += data
        if self.inside:
            self.rows[-1][-1] += data


def word_rows(path):
    return [[cell.text for cell in row.cells] for row in docx.Document(path).tables[0].rows]


def all_text(path):
    if path.suffix == ".docx":
        return " ".join(docx.Document(path).element.xpath("//w:t/text()"))
    if path.suffix == ".xlsx":
        return str(list(openpyxl.load_workbook(path).active.values))
    return path.read_text(encoding="utf-8")


def saved(table, folder, extension):
    table.save(path := folder / f"table.{extension}")
    return path


def awkward_table(labels=AWKWARD):
    frame = simulated().assign(k=np.resize(labels, 300))
    frame["k"] = pd.Categorical(frame.k, labels)
    return logit("y ~ k + x", frame).fit().table(labels={"x": "two\nlines\x07"}, title="=A1")


def test_word_has_a_native_table_with_three_rules(tmp_path):
    table = logit("low ~ smoke + age", dataset("birthwt")).fit().table(crude=True)
    path = saved(table, tmp_path, "docx")
    rows, file = word_rows(path), docx.Document(path)
    assert rows[0] == ["", "", "Crude", "Crude", "Adjusted", "Adjusted"]
    assert rows[4] == ["1", "30/74", "2.02 (1.08 to 3.78)", "0.028", "2.00 (1.06 to 3.75)", "0.032"]
    assert rows[1:] == Cells(table.to_html()).rows[1:]
    rules = [
        (k, side)
        for k, row in enumerate(file.tables[0].rows)
        for side in ("top", "bottom", "left", "right")
        if row._tr.xpath(f".//w:tcBorders/w:{side}")
    ]
    assert rules == [(0, "top"), (1, "bottom"), (5, "bottom")]
    assert [paragraph.text for paragraph in file.paragraphs] == list(table.notes)


def test_spreadsheets_hold_unrounded_numbers(tmp_path):
    result = logit("low ~ smoke + age", dataset("birthwt")).fit()
    expected = result.odds_ratios().loc["smoke", ["odds_ratio", "conf_low", "conf_high", "p_value"]]
    row = openpyxl.load_workbook(saved(result.table(), tmp_path, "xlsx")).active[4]
    assert [cell.data_type for cell in row] == ["s"] + ["n"] * 6
    close([cell.value for cell in row[1:]], [30, 74, *expected])
    assert row[3].number_format == "0.00"
    close(pd.read_csv(saved(result.table(), tmp_path, "csv")).loc[1, expected.index], expected)


def test_users_text_stays_text(tmp_path):
    table, labels = awkward_table(), [*AWKWARD, "two lines, per unit"]
    assert [row[0] for row in word_rows(saved(table, tmp_path, "docx"))[2:]] == labels
    page = Cells(all_text(saved(table, tmp_path, "html")))
    assert [row[0] for row in page.rows[2:]] == labels and "b" not in dict(page.tags)
    column = openpyxl.load_workbook(saved(table, tmp_path, "xlsx")).active["A"]
    assert [cell.value for cell in column[3:13]] == labels
    assert {cell.data_type for cell in column} == {"s"}
    levels = pd.read_csv(saved(table, tmp_path, "csv"), keep_default_na=False).level
    assert levels[:-1].tolist() == [label.replace("=", "'=") for label in AWKWARD]
    assert all(label in str(table) for label in labels)
    lines = [line for line in table.to_markdown().splitlines() if line.startswith("|")]
    assert {len(re.split(r"(?<!\\)\|", line)) for line in lines} == {6}
    for written in ("&lt;b>", r"a\|b", r"50% & \$x\_1\$", r"\[a\]"):
        assert f"&emsp;{written} |" in table.to_markdown()
    for written in (r"\textless{}b\textgreater{}", r"50\% \& \$x\_1\$", "{[}a{]}", "xelatex"):
        assert written in table.to_latex()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_with_booktabs_alone_and_fits_its_pages(tmp_path):
    frame = simulated(0, 2000).assign(k=lambda f: (f.index % 70).map("level {}".format))
    long, small = logit("y ~ k", frame).fit().table(), logit("y ~ x", frame).fit()
    tables = [
        awkward_table([label for label in AWKWARD if label != "年龄"]),
        long,
        compare([small] * 7),
    ]
    parts = [table.to_latex(f"t:{k}") for k, table in enumerate(tables)]
    assert [part.count(r"\toprule") for part in parts] == [1, 2, 3]
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "a.tex").write_text("\n".join([preamble, *parts, r"\end{document}"]), "utf-8")
    command = ["pdflatex", "-draftmode", "-interaction=nonstopmode", "a.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0 and "too large" not in run.stdout, run.stdout


@pytest.fixture(scope="module")
def troubled():
    frame = dataset("endometrial").assign(twice=lambda f: 2 * f.PI, cut=lambda f: f.EH + 9 * f.HG)
    with quietly():
        return {
            "infinite": logit("HG ~ NV + EH", frame).fit().table(),
            "aliased": logit("HG ~ PI + twice", frame).fit().table(),
            "not determined": logit("HG ~ cut + PI", frame).fit().table(),
            "not converged": logit("HG ~ EH", frame).fit(max_iter=1).table(),
        }


@pytest.mark.parametrize("extension", FORMATS)
def test_trouble_shows_in_every_format(troubled, extension, tmp_path):
    for words, table in troubled.items():
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            assert words in all_text(saved(table, tmp_path, extension)).lower()
        # A CSV file has no room for an alert, which is given as a warning instead.
        assert bool(said) == (extension == "csv" and bool(table._grid.alerts))


def test_an_infinite_estimate_has_its_profile_limit(troubled):
    row = troubled["infinite"].to_frame().iloc[1]
    assert row.odds_ratio == row.conf_high == np.inf
    assert f"∞ ({row.conf_low:.2f} to ∞)†" in str(troubled["infinite"])


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    table, path = awkward_table(), tmp_path / "table.docx"
    path.write_bytes(b"old")
    with pytest.raises(OptionError, match=".docx, .xlsx"):
        table.save(tmp_path / "table.pdf")
    with monkeypatch.context() as patch, pytest.raises(MissingExtraError, match="office"):
        patch.setitem(sys.modules, "docx", None)
        table.save(path)

    def full(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        table.save(path)
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]


def test_reports_are_whole_and_open_no_figure(tmp_path):
    import matplotlib.image
    import matplotlib.pyplot

    result = logit("ncases ~ C(agegp)", dataset("esoph").eval("n = ncases + ncontrols"), trials="n")
    result = result.fit(cov_type="quasi")
    for name in ("report.html", "report.docx"):
        result.report(tmp_path / name, labels={"agegp": "<Age>"}, bootstrap=20)
    page, word = Cells(all_text(tmp_path / "report.html")), tmp_path / "report.docx"
    paragraph = result.methods_text(labels={"agegp": "<Age>"}).split("\n")[0]
    for text in (page.text, all_text(word)):
        assert all(sentence in text for sentence in paragraph.split(". "))
        assert "near-separation" in text and "Brier" in text
        assert "[T." not in text and "C(agegp)" not in text
    sources = [attributes["src"] for _, attributes in page.tags if "src" in attributes]
    assert len(sources) == len(docx.Document(word).inline_shapes) == 2
    for source in sources:
        image = base64.b64decode(source.removeprefix("data:image/png;base64,"))
        assert matplotlib.image.imread(io.BytesIO(image)).std() > 0.05
    assert word_rows(word) == page.rows[:8]
    assert not matplotlib.pyplot.get_fignums()


def test_a_report_has_no_heading_over_what_a_model_lacks(tmp_path):
    clogit("y ~ x", simulated(), groups="set").fit().report(tmp_path / "a.html")
    assert "Performance" not in all_text(tmp_path / "a.html")
    mnlogit("grade ~ x", simulated()).fit_regularized(alpha=0.1).report(tmp_path / "b.html")
    assert "Not checked for this fit" in all_text(tmp_path / "b.html")


def test_only_a_table_that_is_too_wide_is_turned_sideways(tmp_path):
    result = mnlogit("grade ~ x + z + g + h + C(w)", simulated()).fit()
    for count, turned in ((3, [False]), (5, [False, True, False])):
        result.report(path := tmp_path / "report.docx", tables=[compare([result] * count)])
        pages = (file := docx.Document(path)).sections
        assert [page.page_width > page.page_height for page in pages] == turned
        room = pages[-1].page_height - pages[-1].top_margin - pages[-1].bottom_margin
        assert max(shape.height for shape in file.inline_shapes) < room


LATIN = "".join(map(chr, [*range(0xA1, 0x180), *range(0x218, 0x21C), *range(0x2010, 0x2027)]))


def compiles_as_its_header_says(text, folder, packages=""):
    header = text.partition("\n")[0] if text.startswith("%") else ""
    program = "xelatex" if "xelatex" in header else "pdflatex"
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    packages = "".join(re.findall(r"\\usepackage\S*\}", header)) or packages
    page = f"\\documentclass{{article}}{packages}\\begin{{document}}\n{text}\n\\end{{document}}"
    (folder / "a.tex").write_text(page, "utf-8")
    run = subprocess.run(
        [program, "-interaction=nonstopmode", "a"], cwd=folder, capture_output=True
    )
    return run.returncode == 0


@pytest.mark.parametrize("label", ["Śląskie", "Þórshöfn «x»", "Zu\u0308rich", "Ħamrun", "Москва"])
def test_latex_compiles_with_what_its_header_names(label, tmp_path):
    frame = simulated().assign(g=lambda f: f.g.replace("b", label))
    result = logit("y ~ g", frame).fit()
    assert compiles_as_its_header_says(result.table().to_latex(), tmp_path)
    assert compiles_as_its_header_says(result.equation("latex"), tmp_path, r"\usepackage{amsmath}")


def test_the_header_is_enough_for_every_latin_letter(tmp_path):
    groups = {}
    for letter in LATIN:
        groups.setdefault(extra_needs(escaped(letter)), []).append(escaped(letter))
    assert len(groups) == 3
    for needs, letters in groups.items():
        assert compiles_as_its_header_says(f"% Needs{needs}\n{' '.join(letters)}", tmp_path)
