"""The speed benchmarks. Unlike those of `aicl.bench`, they include the store and Label Studio."""

Figures = dict[str, float | str]
