"""Derives a recipe for each service from AWS's models, IAM's reference and CloudFormation's schemas.

`api`, `iam` and `cloudformation` read those sources. `kinds` finds a service's types of resource, `calls` finds which
of them each operation names, and `render` writes the result.

Each source gives something else:

- botocore: the read that describes each type, the members that name it, the errors that mean "absent", and its state.
- IAM's reference: the types that each action is checked against, which of them have tags, and their ARNs.
- CloudFormation's schemas: the calls behind each type, its identifier, and whether it has tags.
- The CDK: which types hold data, what a stack knows each by, and a second template for its ARN.

A derived recipe can permit a call, so nothing is derived on doubtful evidence:

- A type needs a read that finds it, and IAM or CloudFormation must know it too.
- An operation is checked only if each type that IAM always checks it against is named by a member, or is what it makes.
  Otherwise its entry is `incomplete`, and can only deny or hold.
- A member is a target only if it has the form (name, id or ARN) that the type's read takes. One that may name something
  else with tags is `unsettled`.
- A type has no tags only if no source says that it has any. If one does and no read gives them, it is `unsure`.

A derived entry knows only what a call names. It has no `also`, so what AWS deletes along with a subject is not checked.
A call that gives a flag for that, such as `Cascade`, is a guess.
"""
