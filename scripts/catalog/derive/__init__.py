"""Derives a recipe for each service from AWS's models, IAM's reference and CloudFormation's schemas.

`api`, `iam` and `cloudformation` read those sources. `kinds` finds a service's types of resource, `calls` finds which
of them each operation names, and `render` writes the result. docs/contributing/recipes.md gives the rules.
"""
