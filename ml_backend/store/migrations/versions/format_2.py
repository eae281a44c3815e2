"""Splits projects by owner and images from tasks, and replaces workers' claims with messages.

It also adds what people were shown, what predictions were made for, the panel's evidence, approval of the LMM, the
samples for a target, and the grid's pages and thumbnails.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision, down_revision = "2", "1"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
# The value for existing rows; None where the column is nullable. The next sync reads every task again.
TASK_COLUMNS: dict[str, tuple[Any, str | None]] = {
    "has_old_panel": (sa.Boolean(), "false"),
    "accepted": (sa.JSON(), None),
    "unasked": (sa.Boolean(), "false"),
    "agreement": (sa.Double(), "1"),
    "saved_at": (sa.Double(), "0"),
    "corrected": (sa.Boolean(), "false"),
    "in_grid": (sa.Boolean(), "false"),
    "work": (sa.JSON(), None),
    "fields": (sa.JSON(), None),
    "choice_keys": (sa.JSON(), None),
    "group_name": (sa.Text(), "''"),
    "labelled_item": (sa.Text(), None),
    "replaced_at": (sa.Double(), "0"),
    "annotation_count": (INTEGER, "0"),
    "queued": (sa.Boolean(), "false"),
    "fill_times": (sa.JSON(), None),
    "predicted_at": (sa.Double(), "0"),
    "predicted_item": (sa.Text(), None),
    "predicted_basis": (sa.Text(), None),
    "predicted_by": (sa.Text(), None),
    "uncapped_score": (sa.Double(), None),
}


def upgrade() -> None:
    _split_projects()
    _approve_runs_under_way()
    _embed_scientific_files_again()
    _split_tasks()
    _replace_claims()
    op.create_table(
        "evidence",
        _project_key(),
        sa.Column("task_id", INTEGER, primary_key=True, autoincrement=False),
        *_required(item=sa.Text, examples=sa.JSON, lmm_reason=sa.Text),
        *_optional(lmm_labels=sa.JSON),
    )
    op.create_table(
        "target_samples",
        _project_key(),
        sa.Column("number", INTEGER, primary_key=True, autoincrement=False),
        *_required(classes=sa.JSON, set_size=INTEGER, questions=sa.JSON, model_version=sa.Text, entries=sa.JSON),
    )
    _add_grid()


def _split_projects() -> None:
    op.add_column("projects", sa.Column("clock_offset", sa.Double(), nullable=False, server_default="0"))
    op.create_table(
        "mirror_states",
        _project_key(),
        *_optional(config=sa.Text, config_history=sa.JSON, read_as=sa.Text, read_until=sa.Double),
        *_optional(task_choices=sa.JSON),
        *_required(instructions=sa.Text, last_arrival_at=sa.Double, looked_at=sa.Double, last_change_at=sa.Double),
    )
    _move("mirror_states", "config instructions read_until last_arrival_at looked_at last_change_at")
    op.create_table(
        "queue_states",
        _project_key(),
        *_required(order_set=sa.Boolean, preannotating=sa.Boolean),
        *_optional(earlier_order=sa.JSON, ranked_tab=INTEGER, plan=sa.JSON, sweep=sa.JSON, pending_import=sa.JSON),
        *_optional(for_target=sa.JSON, instructions_were_shown=sa.Boolean),
    )
    _move("queue_states", "order_set preannotating earlier_order ranked_tab plan sweep pending_import")
    op.create_table(
        "lmm_states",
        _project_key(),
        *_optional(approval=sa.JSON, pause=sa.Text, resume_at=sa.Double, cap_reached=sa.Text),
        *_required(spend=sa.Double, requests=INTEGER),
        sa.Column("answers_deleted_at", INTEGER, nullable=False, server_default="0"),
    )
    _move("lmm_states", "spend requests", pause="lmm_pause", resume_at="lmm_resume_at", cap_reached="lmm_cap_reached")
    op.create_table("reports", _project_key(), *_optional(status=sa.JSON), *_required(settled=INTEGER))
    _move("reports", "settled", status="report")
    for name in ("read_as", "lmm_queue"):
        op.drop_column("projects", name)


def _move(table: str, same_names: str, **renamed: str) -> None:
    """Columns of `projects`, by their new names."""
    columns = {name: name for name in same_names.split()} | renamed
    op.execute(
        f"INSERT INTO {table} (project_id, {', '.join(columns)}) SELECT id, {', '.join(columns.values())} FROM projects"
    )
    for name in columns.values():
        op.drop_column("projects", name)


def _approve_runs_under_way() -> None:
    """A project goes on with the LMM that it had, and with the prompt that was last answered."""
    reports = sa.table("reports", sa.column("project_id"), sa.column("status", sa.JSON))
    states = sa.table("lmm_states", sa.column("project_id"), sa.column("approval", sa.JSON))
    latest = sa.text("SELECT setup FROM lmm_answers WHERE project_id = :project ORDER BY id DESC LIMIT 1")
    connection = op.get_bind()
    for project_id, status in connection.execute(reports.select()).all():
        if lmm := (status or {}).get("lmm"):
            prompt = connection.scalar(latest, {"project": project_id})
            approval = {"model": lmm["model"], "prompt": prompt, "early": prompt is not None}
            connection.execute(states.update().where(states.c.project_id == project_id).values(approval=approval))


def _embed_scientific_files_again() -> None:
    """Version 0.1.0 read some TIFF and DICOM files as blank pictures, and their vectors do not say which."""
    op.execute("DELETE FROM embeddings WHERE digest IN (SELECT digest FROM tasks WHERE NOT showable)")


def _split_tasks() -> None:
    op.create_table(
        "task_images",
        sa.Column("task_id", INTEGER, sa.ForeignKey("tasks.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("position", INTEGER, primary_key=True, autoincrement=False),
        *_optional(digest=sa.Text, error=sa.Text),
        *_required(slot=INTEGER, showable=sa.Boolean, retries_left=INTEGER, crashes=INTEGER, refetch=sa.Boolean),
        *_required(address_key=sa.Text, quotable=sa.Boolean, address=sa.Text),
    )
    moved = "address, digest, error, showable, retries_left"
    op.execute(
        f"INSERT INTO task_images (task_id, position, slot, crashes, refetch, address_key, quotable, {moved}) "
        f"SELECT id, 0, 0, 0, false, '', true, {moved} FROM tasks"
    )
    op.create_index("images_by_digest", "task_images", ["digest"])
    op.create_index("images_by_address", "task_images", ["address_key"])
    op.drop_index("tasks_by_image", "tasks")
    for name in moved.split(", "):
        op.drop_column("tasks", name)

    for name, (kind, value) in TASK_COLUMNS.items():
        default = sa.text(value) if value else None
        op.add_column("tasks", sa.Column(name, kind, nullable=value is None, server_default=default))
    op.execute(
        "UPDATE tasks SET has_old_panel = has_evidence, queued = prediction_id IS NOT NULL, "
        "agreement = CASE WHEN disputed THEN 0.5 ELSE 1 END"
    )
    for name in ("has_evidence", "evidence_basis", "disputed"):
        op.drop_column("tasks", name)


def _replace_claims() -> None:
    op.drop_table("claims")
    op.drop_table("workers")
    op.add_column("jobs", sa.Column("running", sa.Boolean(), nullable=False, server_default=sa.text("false")))
    op.add_column("jobs", sa.Column("crashes", INTEGER, nullable=False, server_default="0"))
    op.execute("UPDATE jobs SET running = worker IS NOT NULL")
    op.drop_column("jobs", "worker")
    op.create_table(
        "messages",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("project_id", INTEGER, sa.ForeignKey("projects.id", ondelete="CASCADE"), nullable=False),
        *_required(lane=sa.Text, stage=sa.Text, sent_at=sa.Double, subjects=sa.JSON),
        *_optional(booked=sa.Double, outcome=sa.JSON, error=sa.Text),
        *_required(body=sa.JSON),
    )
    op.create_table(
        "staffing",
        sa.Column("lane", sa.Text(), primary_key=True),
        *_required(workers=INTEGER),
        *_optional(problem=sa.Text),
    )


def _add_grid() -> None:
    op.create_table(
        "thumbnails",
        sa.Column("digest", sa.Text(), primary_key=True),
        *_required(used_at=sa.Double, size=INTEGER, jpeg=sa.LargeBinary),
    )
    op.create_index("thumbnails_by_use", "thumbnails", ["used_at", "size"])
    op.create_table(
        "grid_pages",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("project_id", INTEGER, sa.ForeignKey("projects.id", ondelete="CASCADE"), nullable=False),
        *_required(tab=sa.Text, reviewer=INTEGER, blind=sa.Boolean, stage=sa.Text, entries=sa.JSON),
        *_required(opened_at=sa.Double, changed_at=sa.Double, seconds=sa.Double),
        *_optional(trouble=sa.Text),
    )


def _project_key() -> sa.Column[int]:
    return sa.Column("project_id", INTEGER, sa.ForeignKey("projects.id", ondelete="CASCADE"), primary_key=True)


def _required(**kinds: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in kinds.items()]


def _optional(**kinds: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name, kind in kinds.items()]
