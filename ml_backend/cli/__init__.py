"""The `aicl` command. Only `serve`, `demo` and `bench` import anything slow; the rest talk to the backend."""
