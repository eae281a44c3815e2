"""Vectors by encoder and content, shared by all projects unless one owns them."""

from collections.abc import Mapping, Sequence
from operator import itemgetter

import numpy as np
from sqlalchemy import select, text

from aicl.questions import Floats
from ml_backend.store.schema import Embedding, EncoderLayout
from ml_backend.store.table import Table, chunks

# Of an image's SHA-256. A text goes by a shorter fingerprint.
DIGEST_LENGTH = 64
# Read at a time, which bounds the memory.
VECTORS_PER_QUERY = 500

_FIND_ONE = text("SELECT 1 FROM embeddings WHERE encoder = :encoder AND digest = :digest")


class Embeddings(Table):
    def add(self, encoder: str, digests: Sequence[str], views: Mapping[str, Floats], owner: int | None = None) -> None:
        widths = [(name, view.shape[1]) for name, view in views.items()]
        vectors = np.hstack(list(views.values())).astype("<f2")
        rows = [{"encoder": encoder, "digest": d, "vector": v.tobytes()} for d, v in zip(digests, vectors, strict=True)]
        layout = self._insert(EncoderLayout).values(encoder=encoder, widths=widths, project_id=owner)
        with self._transaction() as session:
            session.execute(layout.on_conflict_do_nothing())
            # In order, or two workers with some images in common could deadlock.
            session.execute(self._insert(Embedding).on_conflict_do_nothing(), sorted(rows, key=itemgetter("digest")))

    def has(self, encoder: str, digest: str) -> bool:
        """This is asked for every image, so it skips the ORM, which would take longer than the query."""
        with self._engine.connect() as connection:
            return connection.scalar(_FIND_ONE, {"encoder": encoder, "digest": digest}) is not None

    def known(self, encoder: str, digests: Sequence[str]) -> set[str]:
        query = select(Embedding.digest).filter_by(encoder=encoder)
        with self._transaction() as session:
            return {d for chunk in chunks(digests) for d in session.scalars(query.where(Embedding.digest.in_(chunk)))}

    def views(self, encoder: str, digests: Sequence[str]) -> dict[str, Floats]:
        """Each view as an array with a row for each digest, all of which must be known."""
        query = select(Embedding.digest, Embedding.vector).filter_by(encoder=encoder)
        with self._transaction() as session:
            names, widths = zip(*session.get_one(EncoderLayout, encoder).widths, strict=True)
            vectors = np.empty((len(digests), sum(widths)), dtype="<f2")
            for rows in chunks(range(len(digests)), VECTORS_PER_QUERY):
                chunk = digests[rows[0] : rows[-1] + 1]
                found = dict(session.execute(query.where(Embedding.digest.in_(chunk))).all())
                for row, digest in zip(rows, chunk, strict=True):
                    vectors[row] = np.frombuffer(found[digest], dtype="<f2")
        return dict(zip(names, np.split(vectors, np.cumsum(widths)[:-1], axis=1), strict=True))
