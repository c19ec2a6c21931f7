"""Rules that many tests start from. They can be joined with `+`."""

READS = '@id("reads") permit (principal, action in [Action::"read", Action::"read-data"], resource);\n'
ASK_FIRST = '@id("ask-first") @hold("Ask first") @otherwise permit (principal, action, resource);\n'
EVERYTHING = '@id("everything") @accept("unchecked-target") permit (principal, action, resource);\n'


def forbid(action: str, when: str = "true") -> str:
    return f'@id("forbidden") forbid (principal, action in Action::"{action}", resource) when {{ {when} }};\n'


def permit(action: str, when: str = "true") -> str:
    return f'@id("permitted") permit (principal, action in Action::"{action}", resource) when {{ {when} }};\n'


def tagged(key: str, value: str) -> str:
    return f'resource.hasTag("{key}") && resource.getTag("{key}") == "{value}"'
