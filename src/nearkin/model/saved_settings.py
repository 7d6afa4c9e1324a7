"""A model's settings as its file holds them."""

from dataclasses import replace

from nearkin.columns.column import AS_ASKED
from nearkin.model.decisions import Decisions
from nearkin.model.settings import NotIgnored, Settings
from nearkin.model.training_table import TrainingTable
from nearkin.state import StateReader


def settings_to_save(settings: Settings, training: TrainingTable, decisions: Decisions) -> Settings:
    """Settings of plain values that would train the same model again, and that name no ignored column."""
    used = training.schema.used
    narrowed = settings.features is not None or settings.ignore is not None
    kinds = {
        column.name: list(column.levels) if column.kind == "ordered" else column.kind
        for column in used
        if column.reason == AS_ASKED
    }
    priors = None if decisions.priors is None else decisions.priors.tolist()
    time = settings.time_column
    names_positive = settings.positive is not None or settings.cutoff is not None
    return replace(
        settings,
        features=[column.name for column in used] if narrowed else None,
        ignore=None,
        time_column=None if time and settings.is_ignored(time) else time,
        kinds=kinds or None,
        priors=settings.priors if isinstance(settings.priors, str) else priors,
        costs=None if decisions.costs is None else decisions.costs.tolist(),
        abstain_below=decisions.abstain_below or None,
        positive=training.target.names[decisions.positive or 0] if names_positive else None,
        cutoff=decisions.cutoff,
    )


def read_settings(state: StateReader, training: TrainingTable, n_jobs: int | None) -> Settings:
    """What `settings_to_save` gave. Text that the user never named stays private, though it is listed."""
    settings = Settings.from_state(state, n_jobs)
    if settings.features is not None and any(column.private for column in training.schema.used):
        return replace(settings, features=NotIgnored(settings.features))
    return settings
