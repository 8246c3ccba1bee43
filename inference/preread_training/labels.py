"""What is known about a film. Reports often give the grade but not the side, or neither."""

from dataclasses import dataclass, replace

from preread_inference.imaging.geometry import Box


@dataclass(frozen=True)
class Label:
    """Each side's grade lies from `low` to `high`, and the worst side's is at least `worst`."""

    low: tuple[int, ...]
    high: tuple[int, ...]
    worst: int
    box: Box | None = None
    """Around the finding, in pixels of the upright picture."""
    box_side: int = 0
    organs: tuple[Box, ...] = ()
    """Around what is graded on each side, diseased or not."""

    @classmethod
    def exactly(cls, *grades: int) -> "Label":
        return cls(grades, grades, max(grades))

    @property
    def present(self) -> bool:
        return self.worst > 0

    @property
    def settled(self) -> bool:
        """Whether the film as a whole can be counted.

        With one side unlabelled it could be counted only when diseased, which would flatter accuracy.
        """
        unlabelled = any(low == 0 < high for low, high in zip(self.low, self.high, strict=True))
        return not unlabelled or self.worst > max(self.low)

    @property
    def grade(self) -> int | None:
        """The grade of the film, which is that of its worst side, if it is known."""
        return self.worst if self.worst == max(self.high) else None

    @property
    def only_side(self) -> int | None:
        """The affected side, if the other is known to be clear."""
        possible = [side for side, high in enumerate(self.high) if high]
        return possible[0] if len(self.high) > 1 and len(possible) == 1 else None

    def scaled(self, factor: float) -> "Label":
        organs = tuple(organ.scaled(factor, factor) for organ in self.organs)
        return replace(self, box=self.box and self.box.scaled(factor, factor), organs=organs)

    def mirrored(self) -> "Label":
        """With the sides swapped. The box moves with the pixels, as a mask."""
        last = len(self.low) - 1
        return replace(self, low=self.low[::-1], high=self.high[::-1], box_side=last - self.box_side)
