"""Blocks marked `python` run, in order within each page. Those marked `py` need the reader's own files."""

import inspect
import re
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from fastica_jit import fastica, plot
from testbed.mixtures import recovery
from testbed.recordings import eegbci_for_iclabel

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def run(page):
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)), names)
    return names


@pytest.mark.parametrize("page", ["README.md", "docs/getting-started.md", "docs/small-fits.md"])
def test_code_runs(page):
    names = run(page)
    assert names["result"].converged and names["cleaned"].shape == names["X"].shape


def test_the_stream_page_cleans_its_blocks():
    names = run("docs/streams.md")
    assert abs(names["result"].transform(names["cleaned"])[:, 0]).max() < 1e-9


def test_the_audio_page_separates_its_subjects():
    names = run("docs/audio.md")
    assert min(map(recovery, names["S"], names["sources"])) > 0.99


@pytest.mark.filterwarnings("ignore:.*between 1 and 100 Hz")
def test_the_eeg_page_removes_the_blinks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    eegbci_for_iclabel().save("subject_raw.fif")
    names = run("docs/eeg.md")
    before, after = (names[name].get_data("Fp1").std() for name in ("raw", "cleaned"))
    assert after < before / 2 and names["amica"].converged
    for ica, model in zip(names["icas"], names["mixture"].models, strict=True):
        assert_allclose(
            ica.get_sources(names["filtered"]).get_data().T, model.transform(names["X"]), atol=1e-6
        )
    assert {"scalp_maps.png", "subject-ica.fif"} < {path.name for path in tmp_path.iterdir()}


def test_the_comparison_page_compares():
    assert run("docs/compare.md")["theirs"].agreement == 1


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_resolve():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / (name or page.name)
            assert target.exists(), f"{page.name} links to {name}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to {name}#{anchor}"


def test_the_reference_has_every_option_of_the_plots_and_of_fastica():
    page = (ROOT / "docs/api.md").read_text("utf-8")
    for name in plot.__all__:
        signature = inspect.signature(getattr(plot, name))
        options = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
        assert options.pop().name == "ax" and f"| `{name}{inspect.Signature(options)}` |" in page
    assert all(f"\n| `{name}` |" in page for name in list(inspect.signature(fastica).parameters)[1:])
