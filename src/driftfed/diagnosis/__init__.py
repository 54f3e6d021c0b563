"""Finding where, when and how a stream drifted, and the page that shows it.

`examination.examine` runs these stages in order:

1. ``fitting.py`` fits the maps from a sample to its *terms*, and ``clients/`` sums those over each cell. Only that
   package touches a sample, so the clients may be in this process or at real sites.
2. ``detection.py`` finds each client's transitions. It fits in turn:

   - what is expected: ``cycles.py``, ``seasons.py`` and ``shapes.py``;
   - how much the cells vary when nothing changes: ``noise.py`` and ``common.py``;
   - where one client's means move: ``series.py``, ``change_points.py``, ``transitions.py`` and ``timing.py``;
   - what shows only at several clients together: ``timelines.py`` and ``pooling.py``.
3. ``peers.py`` groups the clients that change alike. ``forms.py`` judges each group's change by its terms
   (``evidence.py``) and by small models (``chosen_cells.py``, ``model_tests.py``).
4. ``concepts.py`` clusters the segments between transitions, and ``changes.py`` describes each change.
5. ``events.py`` joins the changes into events and ranks them, and ``traces.py`` follows the first few over time.
6. ``patterns.py`` names the strong seasons and trends, ``heterogeneity.py`` the lasting differences between clients,
   and ``measures.py`` the ten features of drift.

``result.py`` is the public front. ``wording.py``, ``advice.py``, ``figures.py``, ``page.py`` and ``output.py`` turn an
examination into sentences, a page and files.
"""

from driftfed.diagnosis.result import Diagnosis, diagnose

__all__ = ["Diagnosis", "diagnose"]
