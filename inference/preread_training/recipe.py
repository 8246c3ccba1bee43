"""A recipe says how to train a bundle. docs/training.md describes each key."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from preread_inference.bundle import NAME_PATTERN, Architecture, Combination, Floor
from preread_inference.errors import OperatorError
from preread_inference.preprocessing import Preprocessing
from preread_inference.schema import LocalPath, Record

SHIPPED = Path(__file__).parent / "recipes"

Loss = Literal["cross_entropy", "focal", "ordinal"]
Optimiser = Literal["adadelta", "adadelta_slow", "adagrad", "adam", "adamax", "adamw", "sgd"]
Sampling = Literal["none", "over", "under"]


class Augmentation(Record):
    crop: float = Field(default=1.0, gt=0.3, le=1)
    shift: float = Field(default=0.0, ge=0, lt=0.5)
    rotation_degrees: float = Field(default=0.0, ge=0, le=45)
    right_angles: bool = False
    mirror: bool = False
    clahe: float = Field(default=0.0, ge=0, le=1)
    intensity: float = Field(default=0.0, ge=0, le=2)
    histogram_swap: float = Field(default=0.0, ge=0, le=1)
    painted_opacities: float = Field(default=0.0, ge=0, lt=1)
    surround_swap: float = Field(default=0.0, ge=0, le=1)
    rewindow: float = Field(default=0.0, ge=0, le=1)
    coarsen: float = Field(default=0.0, ge=0, le=1)
    enhancement: float = Field(default=0.0, ge=0, lt=1)
    simulated: float = Field(default=0.0, ge=0)


class Fitting(Record):
    epochs: int = Field(gt=0)
    batch_size: int = Field(default=16, gt=1)
    images_per_epoch: int | None = Field(default=None, gt=1)
    loss: Loss = "cross_entropy"
    box_weight: float = Field(default=0.0, ge=0)
    sampling: Sampling = "none"
    optimiser: Optimiser = "adamw"
    learning_rate: float = Field(default=1e-3, gt=0)
    schedule: Literal["constant", "cosine"] = "cosine"
    weight_decay: float = Field(default=0.0, ge=0)
    lasso: float = Field(default=0.0, ge=0)
    dropout: float = Field(default=0.0, ge=0, lt=1)
    frozen_statistics: bool = False


class MemberRecipe(Architecture):
    weights: str | None = None
    weights_file: LocalPath | None = None
    frozen_layers: int = Field(default=0, ge=0)
    learning_rate: float | None = Field(default=None, gt=0)
    bfloat16: bool = False
    fitting: Fitting | None = None

    @property
    def architecture(self) -> Architecture:
        return Architecture(**self.model_dump(include=set(Architecture.model_fields)))


class DecisionRecipe(Record):
    combination: Combination = "weighted_average"
    member_accuracy: float = Field(default=0.0, ge=0, le=1)
    fit_weights: bool = False
    threshold: float | None = Field(default=None, gt=0, lt=1)
    specificity: float | None = Field(default=None, gt=0, lt=1)
    review_margin: float = Field(default=0.5, ge=0)
    refer_disagreement: bool = False


class SearchSpace(Record):
    members: tuple[MemberRecipe, ...] = ()
    loss: tuple[Loss, ...] = ()
    sampling: tuple[Sampling, ...] = ()
    optimiser: tuple[Optimiser, ...] = ()
    learning_rate: tuple[float, ...] = ()


class Recipe(Record):
    name: str = Field(pattern=NAME_PATTERN)
    version: str = Field(default="1", pattern=NAME_PATTERN)
    analysis: str
    minimum_age_years: int = Field(default=0, ge=0)
    seed: int = Field(default=0, ge=0)
    validation_share: float = Field(default=0.2, gt=0, lt=1)
    preprocessing: Preprocessing
    augmentation: Augmentation = Augmentation()
    fitting: Fitting
    members: tuple[MemberRecipe, ...] = Field(min_length=1)
    locator: MemberRecipe | None = None
    decision: DecisionRecipe = DecisionRecipe()
    floors: tuple[Floor, ...] = ()
    search: SearchSpace = SearchSpace()

    @classmethod
    def shipped_for(cls, analysis: str) -> "Recipe":
        recipes = (cls.from_toml(path) for path in SHIPPED.glob("*.toml") if not path.stem.endswith("-paper"))
        return next(recipe for recipe in recipes if recipe.analysis == analysis)

    @classmethod
    def find(cls, name_or_path: str) -> "Recipe":
        shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.toml"))}
        path = shipped.get(name_or_path, Path(name_or_path))
        if not path.is_file():
            raise OperatorError(f"no recipe {name_or_path}: give a TOML file or one of {', '.join(shipped)}")
        return cls.from_toml(path)
