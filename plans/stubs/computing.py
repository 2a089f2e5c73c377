"""What computing costs in simulated laboratory time.

The costs are stated and not measured as a run goes, so that seeded runs repeat.
`benchmarks/lab_time.py` checks those of adaptive scans and tracks against the processor's time.
"""

#: Emitting and archiving a row or a page of rows, and each value in it.
RECORD_S, RECORD_VALUE_S = 0.7e-3, 0.5e-6
#: The analysis that ends a measurement. That of a camera's cube takes longer.
ANALYSIS_S = 0.05
#: An optimiser's choice of a trial.
SUGGESTION_S = 0.015
#: Fitting a sample of a camera's pixels, and choosing the next round of frames.
IMAGING_ROUND_S = 0.2
#: Each kind of work that an adaptive search or a tracker counts.
WORK_S = {
    "choices": 0.7e-3,
    "points": 0.2e-3,
    "cell_updates": 0.1e-6,
    "fits": 5e-3,
    "blind_fits": 15e-3,
    "free_fits": 50e-3,
    "updates": 0.6e-3,
}
