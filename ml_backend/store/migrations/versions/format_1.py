"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "1", None

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "counters",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("value", INTEGER, nullable=False),
        sa.PrimaryKeyConstraint("name", "label"),
    )
    op.create_table(
        "projects",
        sa.Column("id", INTEGER, autoincrement=False, nullable=False),
        sa.Column("created", INTEGER, nullable=False),
        sa.Column("organization", sa.Text()),
        sa.Column("settings", sa.Text(), nullable=False),
        sa.Column("setup_at", sa.Double(), nullable=False),
        sa.Column("backend_url", sa.Text()),
        sa.Column("connection_checked_at", sa.Double(), nullable=False),
        sa.Column("leaving", sa.Boolean(), nullable=False),
        sa.Column("order_set", sa.Boolean(), nullable=False),
        sa.Column("earlier_order", sa.JSON()),
        sa.Column("ranked_tab", INTEGER),
        sa.Column("config", sa.Text()),
        sa.Column("instructions", sa.Text(), nullable=False),
        sa.Column("read_as", sa.Text()),
        sa.Column("read_until", sa.Double()),
        sa.Column("last_arrival_at", sa.Double(), nullable=False),
        sa.Column("looked_at", sa.Double(), nullable=False),
        sa.Column("last_change_at", sa.Double(), nullable=False),
        sa.Column("revision", INTEGER, nullable=False),
        sa.Column("plan", sa.JSON()),
        sa.Column("sweep", sa.JSON()),
        sa.Column("pending_import", sa.JSON()),
        sa.Column("preannotating", sa.Boolean(), nullable=False),
        sa.Column("encoder_version", INTEGER),
        sa.Column("report", sa.JSON()),
        sa.Column("settled", INTEGER, nullable=False),
        sa.Column("lmm_queue", sa.JSON()),
        sa.Column("lmm_pause", sa.Text()),
        sa.Column("lmm_resume_at", sa.Double()),
        sa.Column("lmm_cap_reached", sa.Text()),
        sa.Column("spend", sa.Double(), nullable=False),
        sa.Column("requests", INTEGER, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "workers",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("lanes", sa.JSON(), nullable=False),
        sa.Column("beats", INTEGER, nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "audits",
        sa.Column("project_id", INTEGER, nullable=False),
        sa.Column("number", INTEGER, nullable=False),
        sa.Column("confidence", sa.Double(), nullable=False),
        sa.Column("design", sa.JSON(), nullable=False),
        sa.Column("sample", sa.JSON(), nullable=False),
        sa.Column("outcome", sa.JSON()),
        sa.Column("candidates", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("project_id", "number"),
    )
    op.create_table(
        "claims",
        sa.Column("project_id", INTEGER, nullable=False),
        sa.Column("lane", sa.Text(), nullable=False),
        sa.Column("item", sa.Text(), nullable=False),
        sa.Column("worker", sa.Text(), nullable=False),
        sa.Column("booked", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["worker"], ["workers.name"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("project_id", "lane", "item"),
    )
    op.create_table(
        "encoder_layouts",
        sa.Column("encoder", sa.Text(), nullable=False),
        sa.Column("widths", sa.JSON(), nullable=False),
        sa.Column("project_id", INTEGER),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("encoder"),
    )
    op.create_table(
        "encoder_versions",
        sa.Column("project_id", INTEGER, nullable=False),
        sa.Column("number", INTEGER, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("base", sa.Text(), nullable=False),
        sa.Column("basis", sa.Text(), nullable=False),
        sa.Column("trained_on", sa.JSON(), nullable=False),
        sa.Column("summary", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("project_id", "number"),
        sa.UniqueConstraint("key"),
    )
    op.create_table(
        "insights",
        sa.Column("project_id", INTEGER, nullable=False),
        sa.Column("report", sa.JSON(), nullable=False),
        sa.Column("points", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("project_id"),
    )
    op.create_table(
        "jobs",
        sa.Column("project_id", INTEGER, nullable=False),
        sa.Column("lane", sa.Text(), nullable=False),
        sa.Column("due", sa.Double()),
        sa.Column("worker", sa.Text()),
        sa.Column("cancelled", sa.Boolean(), nullable=False),
        sa.Column("requested", INTEGER, nullable=False),
        sa.Column("finished", INTEGER, nullable=False),
        sa.Column("result", sa.JSON()),
        sa.Column("error", sa.Text()),
        sa.Column("failures", INTEGER, nullable=False),
        sa.Column("request", sa.JSON()),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("project_id", "lane"),
    )
    op.create_table(
        "lmm_answers",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("project_id", INTEGER, nullable=False),
        sa.Column("setup", sa.Text(), nullable=False),
        sa.Column("item", sa.Text(), nullable=False),
        sa.Column("shown", sa.JSON(), nullable=False),
        sa.Column("labels", sa.JSON()),
        sa.Column("confidence", sa.Double()),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("failure", sa.Text()),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("paid", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("answers_by_setup", "lmm_answers", ["project_id", "setup", "id"])
    op.create_table(
        "tasks",
        sa.Column("id", INTEGER, autoincrement=False, nullable=False),
        sa.Column("project_id", INTEGER, nullable=False),
        sa.Column("revision", INTEGER, nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("domain", sa.Text(), nullable=False),
        sa.Column("wave", INTEGER, nullable=False),
        sa.Column("digest", sa.Text()),
        sa.Column("showable", sa.Boolean(), nullable=False),
        sa.Column("error", sa.Text()),
        sa.Column("retries_left", INTEGER, nullable=False),
        sa.Column("labels", sa.JSON()),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("annotator", INTEGER),
        sa.Column("skipped", sa.Boolean(), nullable=False),
        sa.Column("closed", sa.Boolean(), nullable=False),
        sa.Column("disputed", sa.Boolean(), nullable=False),
        sa.Column("first_annotation", INTEGER, nullable=False),
        sa.Column("served", sa.Boolean(), nullable=False),
        sa.Column("prediction_count", INTEGER, nullable=False),
        sa.Column("prediction_id", INTEGER),
        sa.Column("predicted", sa.JSON()),
        sa.Column("score", sa.Double()),
        sa.Column("has_evidence", sa.Boolean(), nullable=False),
        sa.Column("evidence_basis", sa.JSON()),
        sa.Column("address", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("tasks_by_image", "tasks", ["digest", "project_id"])
    op.create_index("tasks_by_revision", "tasks", ["project_id", "revision"])
    op.create_table(
        "embeddings",
        sa.Column("encoder", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("vector", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["encoder"], ["encoder_layouts.encoder"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("encoder", "digest"),
    )
    op.create_table(
        "weights",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("start", INTEGER, nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["key"], ["encoder_versions.key"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("key", "start"),
    )
