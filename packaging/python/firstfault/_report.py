"""The report's types. docs/report.schema.json describes every field, and the parts that are plain dicts here."""

from __future__ import annotations

from typing import Any, Literal, TypedDict


class Action(TypedDict):
    kind: Literal["none", "retry", "exclude", "fix", "investigate"]
    exclude_hosts: list[str]


class _Context(TypedDict, total=False):
    context: list[str]


class Evidence(_Context):
    file: str
    line: int | None
    text: str


class LookAt(TypedDict):
    ranks: list[int]
    hosts: list[str]


class Notice(TypedDict):
    file: str | None
    text: str


class Finding(TypedDict):
    """A cause, a symptom or a warning."""

    role: Literal["cause", "symptom", "warning"]
    rule: str
    category: str
    confidence: Literal["low", "medium", "high"]
    title: str
    predicate: str | None
    ranks: list[int]
    hosts: list[str]
    gpus: list[str]
    look_at: LookAt
    evidence: list[Evidence]
    last_words: list[dict[str, Any]]
    phase: str | None
    time: str | None
    time_estimated: bool
    time_latest: str | None
    after_step: int | None
    step_is_lower_bound: bool
    count: int
    meaning: str
    details: list[str]
    advice: str
    placement: str
    traceback: list[dict[str, Any]]
    tables: list[dict[str, Any]]
    ruled_out: list[str]
    settings: list[str]
    fingerprint: str
    earlier_attempt: int | None


class JobSummary(TypedDict):
    id: str | None
    allocation: dict[str, Any] | None
    world_size: int | None
    ranks_seen: int
    hosts: list[str]
    files: int
    unread_files: int
    bytes: int
    attempts: int
    start: str | None
    end: str | None
    ending: Literal["finished", "died", "running", "unknown"]
    ending_evidence: Evidence | None
    finished: bool
    last_step: int | None
    planned_steps: int | None
    last_checkpoint: str | None
    versions: dict[str, str]


class Report(TypedDict):
    """What firstfault makes of one job."""

    schema_version: int
    verdict: Literal["failed", "inconclusive", "healthy"]
    headline: str
    headline_kind: str | None
    action: Action
    findings: list[Finding]
    job: JobSummary
    environment: dict[str, Any]
    performance: dict[str, Any] | None
    differences: list[dict[str, Any]] | None
    waits: dict[str, Any] | None
    stacks: dict[str, Any] | None
    ranks: dict[str, Any]
    timeline: dict[str, Any]
    series: dict[str, Any] | None
    clocks: list[dict[str, Any]]
    notices: list[Notice]
    skipped: list[Notice]
    redacted: list[dict[str, Any]]
