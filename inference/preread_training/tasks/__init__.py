"""How each kind of bundle is labelled."""

from preread_inference import views
from preread_inference.analyses.ct_region import CtRegion
from preread_inference.analyses.lung_patterns import LungPatterns
from preread_inference.analyses.pleural_effusion import PleuralEffusion
from preread_inference.analyses.sinusitis import Sinusitis
from preread_inference.analyses.tuberculosis import Tuberculosis
from preread_inference.errors import OperatorError
from preread_training.tasks.base import Task
from preread_training.tasks.ct_region import CtRegionTask
from preread_training.tasks.effusion import EffusionTask
from preread_training.tasks.lung_patterns import LungPatternsTask
from preread_training.tasks.sinusitis import SinusitisTask
from preread_training.tasks.tuberculosis import TuberculosisTask
from preread_training.tasks.view import ViewTask

_TASKS: dict[str, Task] = {
    PleuralEffusion.name: EffusionTask(),
    Tuberculosis.name: TuberculosisTask(),
    Sinusitis.name: SinusitisTask(),
    CtRegion.name: CtRegionTask(),
    LungPatterns.name: LungPatternsTask(),
    views.NAME: ViewTask(),
}


def task_for(analysis: str) -> Task:
    if analysis not in _TASKS:
        raise OperatorError(f"analysis: '{analysis}' is not one of {', '.join(_TASKS)}")
    return _TASKS[analysis]
