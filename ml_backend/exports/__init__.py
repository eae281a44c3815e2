"""Taking a project's labels out, people's and ours."""
