"""Run each recipe of docs/recipes.md inside its host, beside the host as it comes, and write the tables."""

import contextlib
import functools
import io
import itertools
import logging
import pydoc_data.topics
import re
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
from sklearn import decomposition

from fastica_jit._api.running import MANY_FITS
from fastica_jit.compare._measures import quality
from fastica_jit.compare._table import duration, ratio
from fastica_jit.compare._timing import seconds
from fastica_jit.sklearn import FastICA, fastica
from testbed import causal
from testbed.mixtures import recovery

from . import report
from .report import table

N_GRAPHS = 30
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def lingam():
    from lingam import ICALiNGAM

    def errors(graphs):
        fits = [ICALiNGAM(random_state=0).fit(X).adjacency_matrix_ for X, _ in graphs]
        return np.mean([causal.wrong_edges(found, weights) for found, (_, weights) in zip(fits, graphs)])

    with mock.patch("lingam.ica_lingam.FastICA", FastICA):
        errors([causal.graph(0, "uniform")] * MANY_FITS)  # compiles
    rows = []
    for name in causal.DISTURBANCES:
        job = functools.partial(errors, [causal.graph(seed, name) for seed in range(N_GRAPHS)])
        their_time, theirs = seconds(job)
        with mock.patch("lingam.ica_lingam.FastICA", FastICA):
            our_time, ours = seconds(job)
        rows.append([name, f"{theirs:.1f}", f"{ours:.1f}", ratio(their_time / our_time)])
    return table(
        ["Disturbances", "wrong edges with scikit-learn", "with ours", "whole job, times as fast"], rows
    )


def _blobs(rng, shape, count):
    places = np.indices(shape).reshape(len(shape), -1).T
    centres = rng.uniform(3, np.subtract(shape, 3), (count, len(shape)))
    return np.exp(-((places[:, None] - centres) ** 2).sum(axis=2) / 10)


def _patched(name, ours, is_ours):
    return mock.patch(name, ours) if is_ours else contextlib.nullcontext()


def _canica():
    import nibabel
    from nilearn.decomposition import CanICA

    rng, shape = np.random.default_rng(0), (30, 30, 20)
    maps = _blobs(rng, shape, 10)
    series = [maps @ rng.normal(size=(10, 120)) + 0.5 * rng.normal(size=(len(maps), 120)) for _ in range(10)]
    images = [nibabel.Nifti1Image(each.reshape(*shape, -1), np.eye(4)) for each in series]
    mask = nibabel.Nifti1Image(np.ones(shape, np.int8), np.eye(4))

    def job(is_ours):
        with _patched("nilearn.decomposition.canica.fastica", fastica, is_ours):
            return CanICA(mask=mask, n_components=10, smoothing_fwhm=2, random_state=0).fit(images)

    return (
        "nilearn's `CanICA.fit`: 10 simulated subjects, 10 maps",
        job,
        _worst(maps, lambda fit: fit.components_.T),
    )


def _tedana():
    import nibabel
    from tedana.workflows import tedana_workflow

    rng, shape, echoes = np.random.default_rng(0), (30, 30, 20), [0.015, 0.035, 0.055]
    maps, courses = _blobs(rng, shape, 30), rng.normal(size=(30, 200))
    bold, other = maps[:, :20] @ courses[:20], maps[:, 20:] @ courses[20:]
    signals = [1000 * (1 + other / 30) * np.exp(-echo * (25 + bold)) for echo in echoes]
    series = [signal + 3 * rng.normal(size=signal.shape) for signal in signals]

    def job(is_ours):
        with (
            tempfile.TemporaryDirectory() as folder,
            _patched("tedana.decomposition.ica.FastICA", FastICA, is_ours),
        ):
            *files, mask = paths = [f"{folder}/{name}.nii" for name in (*range(3), "mask")]
            for path, values in zip(paths, [*(each.reshape(*shape, -1) for each in series), np.ones(shape)]):
                nibabel.Nifti1Image(values.astype(np.float32), np.eye(4)).to_filename(path)
            options = {"tedpca": 30, "ica_method": "fastica", "no_reports": True, "quiet": True}
            tedana_workflow(files, echoes, f"{folder}/out", mask, **options)
            return np.loadtxt(Path(folder, "out/desc-ICA_mixing.tsv"), skiprows=1)

    return "tedana's workflow: 3 simulated echoes, 30 components", job, _worst(courses.T, lambda found: found)


def _hyperspy():
    import hyperspy.api as hs

    rng = np.random.default_rng(0)
    maps = _blobs(rng, (128, 128), 8) + 0.05
    lines = np.exp(-((np.arange(1024)[:, None] - rng.uniform(0, 1024, (8, 1, 3))) ** 2) / 50).sum(axis=2)
    counts = rng.poisson(1 + 200 * maps @ lines).reshape(128, 128, -1).astype(float)

    def job(is_ours):
        signal = hs.signals.Signal1D(counts)
        signal.decomposition(output_dimension=8, print_info=False)
        signal.blind_source_separation(8, FastICA() if is_ours else "sklearn_fastica", print_info=False)
        return signal.get_bss_factors().data.T

    return (
        "HyperSpy's PCA and separation: 128 x 128 simulated spectra, 8 phases",
        job,
        _worst(lines.T, lambda found: found),
    )


@functools.cache
def _sentences():
    """Real text that every Python has: its language reference."""
    from sentence_transformers import SentenceTransformer

    pieces = itertools.chain(*(re.split(r"(?<=\.)\s", text) for text in pydoc_data.topics.topics.values()))
    texts, encoder = sorted({" ".join(piece.split()) for piece in pieces}), SentenceTransformer(ENCODER)
    return texts, encoder, encoder.encode(texts)


def _estimator(is_ours, count):
    return (FastICA if is_ours else decomposition.FastICA)(count, random_state=0)


def _turftopic():
    from turftopic import SemanticSignalSeparation

    texts, encoder, embeddings = _sentences()

    def job(is_ours):
        model = SemanticSignalSeparation(30, encoder=encoder, decomposition=_estimator(is_ours, 30))
        return model.fit_transform(texts, embeddings=embeddings)

    return f"Turftopic's S³: {len(texts):,} embedded sentences, 30 topics", job, _quality


def _bertopic():
    from bertopic import BERTopic

    texts, _, embeddings = _sentences()

    def job(is_ours):
        return (
            BERTopic(umap_model=_estimator(is_ours, 10))
            .fit(texts, embeddings)
            .umap_model.transform(embeddings)
        )

    return "BERTopic: the same sentences, 10 dimensions", job, _quality


def _worst(truth, estimate_in):
    return lambda theirs, ours: "worst source's correlation {:.2f}, {:.2f}".format(
        *(recovery(truth, estimate_in(answer)) for answer in (theirs, ours))
    )


def _quality(theirs, ours):
    return f"quality {quality(theirs):.3f}, {quality(ours):.3f}"


def hosts():
    rows = []
    for host in _canica, _tedana, _hyperspy, _turftopic, _bertopic:
        with contextlib.redirect_stdout(io.StringIO()):
            label, job, check = host()
            job(True), job(False)  # imports and compiles
            (their_time, theirs), (our_time, ours) = (
                seconds(functools.partial(job, is_ours), budget=20) for is_ours in (False, True)
            )
        rows.append(
            [
                label,
                duration(their_time),
                duration(our_time),
                ratio(their_time / our_time),
                check(theirs, ours),
            ]
        )
    return table(["Whole job", "with scikit-learn", "with ours", "times as fast", "Theirs, ours"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    report.main([lingam, hosts], __doc__)
