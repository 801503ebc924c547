"""The routes, a module for each group.

To add one, write an endpoint in a module's `add_routes`, and list a new module in `create_app`. A parameter of type
`Audio` gives it the upload, `tags=[ASKING]` opens it to the read-only token, and `response_model` and
`responses=responses(example=...)` describe it. The checks, the log, the metrics and the page's reference follow.
"""
