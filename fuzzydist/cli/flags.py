"""The flags that several commands share. Each is named as its keyword in Python."""

from typing import Annotated, Any

import typer

from fuzzydist import options as mathematics
from fuzzydist.descriptors import recipe


def _panel(title: str) -> Any:
    return lambda help, *names, **more: typer.Option(
        *names, help=help, rich_help_panel=title, show_default=False, **more
    )


_images, _training, _paper, _ray = map(_panel, ("Images", "Training", "The papers' variants and symbols", "Ray"))

Json = Annotated[bool, typer.Option("--json", help="Print the summary as one JSON object.")]

Address = Annotated[
    str | None, _ray("A cluster's head node. Default: RAY_ADDRESS, or start Ray here.", metavar="HOST:PORT")
]
Workers = Annotated[int | None, _ray("Use at most this many cores.", metavar="N")]
Resources = Annotated[
    list[str] | None, _ray("Ray resources that each task needs, beside one core. Repeatable.", metavar="NAME=AMOUNT")
]
WorkerWait = Annotated[
    float | None, _ray("Wait this long for a usable node while none is starting. Default: 30.", metavar="SECONDS")
]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", help="Override a key of the job file. Repeatable.", metavar="KEY=VALUE")
]

Descriptor = Annotated[recipe.Descriptor | None, _images("For a new index. Default: dinov2.")]
Size = Annotated[int | None, _images("For a new index. Default: 168; 256 for sift and orb.", metavar="PIXELS")]
LabelColumns = Annotated[list[str] | None, _images("The 0/1 label columns of a table of vectors.", metavar="A,B")]
Prune = Annotated[bool | None, _images("Remove the rows of images that are gone from the source.", "--prune")]
RetryFailed = Annotated[bool | None, _images("Try again the images that failed for good.", "--retry-failed")]
MaxFailed = Annotated[
    str | None,
    _images("Exit with 1 above this many new failures, or this share of the images seen.", metavar="N|N%"),
]
MaxUnknown = Annotated[
    str | None,
    _images("Exit with 1 above this many unknown images, or this share of those scored in the run.", metavar="N|N%"),
]
ImageTimeout = Annotated[float | None, _images("Give up on an image after this long. Default: 60.", metavar="SECONDS")]

Labels = Annotated[
    list[str] | None, _training("A file of path,label rows. Repeatable; later files win.", metavar="FILE")
]
SourceLabels = Annotated[
    bool | None,
    _training("Whether folders and manifests give labels. Default: they do.", "--source-labels/--no-source-labels"),
]
Classes = Annotated[list[str] | None, _training("Train only these classes.", metavar="A,B")]
Drop = Annotated[list[str] | None, _training("Leave these classes out of the model.", metavar="A,B")]
Refresh = Annotated[bool | None, _training("Retrain every class, and what they share.", "--refresh")]
Method = Annotated[mathematics.Method | None, _training("Default: merged.")]
MissRate = Annotated[
    float | None,
    _training("How often a class may be ruled out for its own images. Default: 0.02.", metavar="R"),
]
Seed = Annotated[int | None, _training("Default: 0.", metavar="N")]

Paper = Annotated[bool | None, _paper("Train --method rules or fqrc exactly as printed.", "--paper/--no-paper")]
Attributes = Annotated[
    str | None, _paper("Learn relative attributes from this ordering of the classes.", metavar="FILE")
]
TNorm = Annotated[mathematics.TNorm | None, _paper("Of the rules. Default: product; min with --paper.")]
Membership = Annotated[mathematics.Membership | None, _paper("Of the rules. Default: gaussian.")]
Bins = Annotated[int | None, _paper("Of the histograms. Default: 50.", metavar="N")]
CoreAtMean = Annotated[bool | None, _paper("A trapezoid's core includes the bins at the mean.")]
WideSupport = Annotated[bool | None, _paper("Its support reaches one bin past the data.")]
SumMemberships = Annotated[bool | None, _paper("Add memberships instead of multiplying them.")]
AlphaCut = Annotated[float | None, _paper("Rule out a class below this confidence. Default: 0.", metavar="R")]
EqualWithin = Annotated[float | None, _paper("Write ≡ up to this gap. Default: 0.", metavar="R")]
MuchHigher = Annotated[float | None, _paper("Write ≫ above this gap. Default: 0.5.", metavar="R")]


def argument(help: str, metavar: str) -> Any:
    return typer.Argument(help=help, metavar=metavar, show_default=False)
