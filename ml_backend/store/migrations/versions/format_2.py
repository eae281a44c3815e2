"""What people were shown, what predictions were made for, evidence kept in the store, and approval of the LMM."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "2", "1"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
# The value for existing rows; None where the column is nullable. The next sync reads every task again.
TASK_COLUMNS: dict[str, tuple[sa.types.TypeEngine, str | None]] = {  # type: ignore[type-arg]
    "refetch": (sa.Boolean(), "false"),
    "address_key": (sa.Text(), "''"),
    "quotable": (sa.Boolean(), "true"),
    "has_old_panel": (sa.Boolean(), "false"),
    "accepted": (sa.JSON(), None),
    "unasked": (sa.Boolean(), "false"),
    "agreement": (sa.Double(), "1"),
    "saved_at": (sa.Double(), "0"),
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
    op.add_column("projects", sa.Column("clock_offset", sa.Double(), nullable=False, server_default="0"))
    op.add_column("projects", sa.Column("config_history", sa.JSON()))
    op.add_column("projects", sa.Column("lmm_approval", sa.JSON()))
    op.execute("UPDATE projects SET read_as = NULL, lmm_queue = NULL")
    _approve_runs_under_way()

    # On SQLite the table is made again, so that the address, which can be a whole image, stays the last column.
    on_sqlite = op.get_bind().dialect.name == "sqlite"
    with op.batch_alter_table("tasks", recreate="always" if on_sqlite else "never") as tasks:
        for name, (kind, value) in TASK_COLUMNS.items():
            column = sa.Column(name, kind, nullable=value is None, server_default=sa.text(value) if value else None)
            tasks.add_column(column, insert_before="address" if on_sqlite else None)
    op.execute(
        "UPDATE tasks SET has_old_panel = has_evidence, queued = prediction_id IS NOT NULL, "
        "agreement = CASE WHEN disputed THEN 0.5 ELSE 1 END"
    )
    for name in ("has_evidence", "evidence_basis", "disputed"):
        op.drop_column("tasks", name)
    op.create_index("tasks_by_address", "tasks", ["address_key"])

    op.create_table(
        "evidence",
        sa.Column("project_id", INTEGER, sa.ForeignKey("projects.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("task_id", INTEGER, primary_key=True, autoincrement=False),
        sa.Column("item", sa.Text(), nullable=False),
        sa.Column("examples", sa.JSON(), nullable=False),
        sa.Column("lmm_labels", sa.JSON()),
        sa.Column("lmm_reason", sa.Text(), nullable=False),
    )


def _approve_runs_under_way() -> None:
    """A project goes on with the LMM that it had, and with the prompt that was last answered."""
    projects = sa.table("projects", sa.column("id"), sa.column("report", sa.JSON), sa.column("lmm_approval", sa.JSON))
    latest = sa.text("SELECT setup FROM lmm_answers WHERE project_id = :project ORDER BY id DESC LIMIT 1")
    connection = op.get_bind()
    for project_id, report in connection.execute(sa.select(projects.c.id, projects.c.report)).all():
        if lmm := (report or {}).get("lmm"):
            prompt = connection.scalar(latest, {"project": project_id})
            approval = {"model": lmm["model"], "prompt": prompt, "early": prompt is not None}
            connection.execute(projects.update().where(projects.c.id == project_id).values(lmm_approval=approval))
