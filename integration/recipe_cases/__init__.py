"""How to make, tag, change and delete one resource of each type, for test_recipes.py.

`$name` is unique to the resource, and other variables are what an earlier step kept from its answer. `$ID` is `$id`
in capitals, and `$id_end` is what follows its last slash.
"""

from . import compute, data, ec2, services

CASES = [*ec2.CASES, *data.CASES, *services.CASES, *compute.CASES]
