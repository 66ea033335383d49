"""A pre-flight check of a stack and model: the stack first, and only then the model."""

from toolglass.experiments.doctor.examination import STEPS, examine_all
from toolglass.experiments.doctor.results import CHECKS, DoctorCheck, DoctorResult

__all__ = ["CHECKS", "STEPS", "DoctorCheck", "DoctorResult", "examine_all"]
