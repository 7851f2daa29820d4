"""Gets a model's weights onto this machine, and names them by their content."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from depthpack.checkpoints.licensing import card_license, stricter_license
from depthpack.checkpoints.locating import CARD, checkpoint_digest, find_sidecars, is_adapter_file
from depthpack.digests import Digests
from depthpack.errors import DepthpackError
from depthpack.families.architecture import Architecture
from depthpack.families.catalog import is_same_network, published_architecture
from depthpack.families.sources import HubSource, LocalSource, ReadOptions, Source
from depthpack.license_terms import is_permissive
from depthpack.matrix.build_plan import ModelPlan
from depthpack.pipeline.cache import Cache
from depthpack.pipeline.events import Downloaded, Listener, Notice, timed
from depthpack.pipeline.stages import stage_key
from depthpack.records import Origin

if TYPE_CHECKING:
    from depthpack.checkpoints.layouts import Network
    from depthpack.families.architecture import Weights

_STAND_IN_FILE = "stand-in.safetensors"
_COMMIT_LENGTH = 40


@dataclass(frozen=True)
class Input:
    origin: Origin
    path: Path
    options: ReadOptions
    sidecars: dict[str, str]
    """The hash of each file beside the checkpoint that bears on it, by name."""


@dataclass(frozen=True)
class ModelInputs:
    architecture: Architecture
    """With the position offset that these weights need."""
    checkpoint: Input
    backbone: Input | None
    license: str
    """The plan's, or the model card's or the backbone's where that is stricter."""

    @property
    def origins(self) -> tuple[Origin, Origin | None]:
        return self.checkpoint.origin, self.backbone.origin if self.backbone else None

    @property
    def identity(self) -> list[object]:
        """Equal for equal weights that are read alike, wherever they came from."""
        parts = [
            (part.origin.sha256, part.origin.adapter, part.options)
            for part in filter(None, (self.checkpoint, self.backbone))
        ]
        return [vars(self.architecture), *parts]

    @contextlib.contextmanager
    def open(self, digests: Digests) -> Iterator["Weights"]:
        """Fails afterwards if a file was replaced meanwhile, so that nothing mixed is cached."""
        from depthpack.checkpoints.loading import load_weights

        model, backbone = _open(self.checkpoint, self.backbone)
        yield load_weights(model, self.architecture, backbone)
        _check_unchanged(self.checkpoint, self.backbone, digests)


@dataclass(frozen=True)
class _Findings:
    """What opening a model's files showed."""

    position_offset: float
    network: str | None
    backbone_network: str | None
    backbone_license: str | None
    notes: list[str]


def pinned_origins(model: ModelPlan) -> tuple[Origin, None] | None:
    """The origins where the plan alone settles them, so a cached build needs no download."""
    source = model.checkpoint
    if model.backbone or not isinstance(source, HubSource) or not source.sha256:
        return None
    if len(source.revision or "") != _COMMIT_LENGTH:
        return None
    return Origin(
        kind="hub", name=source.repo, revision=source.revision, sha256=source.sha256
    ), None


def obtain(model: ModelPlan, cache: Cache, listener: Listener, *, rehearse: bool) -> ModelInputs:
    """Refuses weights of another network, and tells the listener what it had to decide."""
    if rehearse:
        stand_in = _make_stand_in(model, cache, listener)
        offset = stand_in.options.position_offset or 0.0
        architecture = replace(model.architecture, position_offset=offset)
        return ModelInputs(architecture, stand_in, None, model.license)

    checkpoint = _obtain(model.checkpoint, cache.digests, listener)
    backbone = _obtain(model.backbone, cache.digests, listener) if model.backbone else None
    _check_published(model, checkpoint)
    found = _examine(model.architecture, checkpoint, backbone, cache)
    checkpoint = _with_origin(checkpoint, network=found.network)
    notes, license = list(found.notes), model.license
    card = find_sidecars(checkpoint.path, checkpoint.options).get(CARD)
    stated = card_license(card) if card else None
    if not model.is_license_stated and (stricter := stricter_license(license, stated)) != license:
        # In the origin, it is part of each package's cache key.
        checkpoint, license = _with_origin(checkpoint, license=stated), stricter
        notes.append(
            f"The licence is {license}, because its model card says {stated}. If that is wrong, "
            "give its `license:` in the matrix."
        )
    if backbone:
        # A published model's licence is known, whatever the matrix says.
        known = published_architecture(LocalSource(backbone.path, backbone.origin.sha256))
        own = found.backbone_license
        own = stricter_license(own or known.license, known.license) if known else own
        backbone = _with_origin(backbone, network=found.backbone_network, license=own)
        license = stricter_license(license, own)
        if own and not is_permissive(own):
            notes.append(
                f"The licence is {license}, because the backbone is under {own}. If it is not, "
                "give its `license:` under `backbone:`."
            )
    if stricter_license(license, stated) != license:
        notes.append(f"Its model card says {stated}, but {license} is used. `license:` changes it.")
    for note in notes:
        listener(Notice(f"{model.name}: {note}"))
    architecture = replace(model.architecture, position_offset=found.position_offset)
    return ModelInputs(architecture, checkpoint, backbone, license)


def _obtain(source: Source, digests: Digests, listener: Listener) -> Input:
    if isinstance(source, LocalSource):
        path = source.path
        digest = checkpoint_digest(source, path, digests.sha256)
        origin = Origin(kind="file", name=path.name, sha256=digest)
    else:
        from depthpack.checkpoints.hub import fetch

        repo = source.repo
        fetched = fetch(source, lambda done, total: listener(Downloaded(repo, done, total)))
        if unchecked := ", ".join(name for name in fetched.unchecked if name != CARD):
            gap = f"the hub could not be asked whether it has {unchecked}"
            listener(Notice(f"{repo}: Using the cached files alone; {gap}."))
        path = fetched.path
        digest = checkpoint_digest(source, path, digests.sha256)
        origin = Origin(kind="hub", name=repo, revision=fetched.revision, sha256=digest)
    sidecars = _hash_sidecars(path, source.options, digests)
    adapter = "".join(f"{sha256}  {n}\n" for n, sha256 in sidecars.items() if is_adapter_file(n))
    part = Input(origin, path, source.options, sidecars)
    return _with_origin(
        part, adapter=hashlib.sha256(adapter.encode()).hexdigest() if adapter else None
    )


def _with_origin(part: Input, **changes: str | None) -> Input:
    return replace(part, origin=part.origin.model_copy(update=changes))


def _hash_sidecars(path: Path, options: ReadOptions, digests: Digests) -> dict[str, str]:
    files = find_sidecars(path, options)
    return {name: digests.sha256(files[name]) for name in sorted(files)}


def _check_published(model: ModelPlan, checkpoint: Input) -> None:
    """Several networks have equal tensors, so only this tells them apart without a config."""
    known = published_architecture(replace(model.checkpoint, sha256=checkpoint.origin.sha256))
    if known and not is_same_network(known, model.architecture):
        raise DepthpackError(
            f"{checkpoint.origin.name} is the published {known.name}, not "
            f"the {model.architecture.name} that the matrix describes. Write "
            f"`architecture: {known.name}` under {model.name}, with no `max_depth`."
        )


def _examine(
    architecture: Architecture, checkpoint: Input, backbone: Input | None, cache: Cache
) -> _Findings:
    """Cached by everything that it reads, so that a repeated build need not load torch."""

    def make(folder: Path) -> _Findings:
        from depthpack.checkpoints.loading import backbone_license, describe_choices, load_weights

        model, other = _open(checkpoint, backbone)
        weights = load_weights(model, architecture, other)
        notes = describe_choices(model, architecture, checkpoint.origin.sha256)
        notes += [f"Under `backbone:`, {note}" for note in other.notes] if other else []
        _check_unchanged(checkpoint, backbone, cache.digests)
        return _Findings(
            position_offset=weights.architecture.position_offset,
            network=model.choice,
            backbone_network=other.choice if other else None,
            backbone_license=backbone_license(other) if other else None,
            notes=notes,
        )

    parts = [
        (part.origin, os.fsencode(part.path.absolute()).hex(), part.options, part.sidecars)
        for part in filter(None, (checkpoint, backbone))
    ]
    key = stage_key("examine", vars(architecture), parts)
    return TypeAdapter(_Findings).validate_python(cache.get(key, make).value)


def _open(checkpoint: Input, backbone: Input | None) -> tuple["Network", "Network | None"]:
    from depthpack.checkpoints.loading import open_checkpoint, open_model

    model = open_model(checkpoint.path, checkpoint.options)
    return model, open_checkpoint(backbone.path, backbone.options) if backbone else None


def _check_unchanged(checkpoint: Input, backbone: Input | None, digests: Digests) -> None:
    for part in filter(None, (checkpoint, backbone)):
        digest = checkpoint_digest(LocalSource(part.path), part.path, digests.sha256)
        sidecars = _hash_sidecars(part.path, part.options, digests)
        if (digest, sidecars | {CARD: ""}) != (part.origin.sha256, part.sidecars | {CARD: ""}):
            raise DepthpackError(f"{part.path} changed during the build. Build again.")


def _make_stand_in(model: ModelPlan, cache: Cache, listener: Listener) -> Input:
    def make(folder: Path) -> None:
        from depthpack.checkpoints.stand_in import write_stand_in

        with timed(listener, model.name, "stand-in weights"):
            write_stand_in(model.architecture, folder / _STAND_IN_FILE)

    name = model.architecture.name
    key = stage_key("stand-in", name, model.architecture.depth_kind, model.architecture.tensors())
    file = cache.get(key, make).files[_STAND_IN_FILE]
    # The stand-in takes the place of the published weights, so it follows their code.
    offset = model.checkpoint.options.position_offset
    options = ReadOptions(
        position_offset=model.architecture.position_offset if offset is None else offset,
    )
    origin = Origin(kind="stand-in", name=f"{name}, seed 0", sha256=file.sha256)
    return Input(origin, file.path, options, {})
