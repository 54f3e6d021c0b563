"""The detector with which the study comes nearest to the published counts of alarms."""

from river.drift import binary


# Under this name, a `Monitor` counts each of its alarms, and not only those at which the errors have risen.
class DDM(binary.DDM):
    """River's DDM, fed a 1 for each right answer, which is how the authors' script saves its results.

    So it fires when the accuracy rises. It serves to reproduce the paper's tables, and not to find harmful drift.
    """

    def update(self, x: bool) -> None:
        """Take whether the next answer is wrong, and pass on whether it is right."""
        super().update(not x)
