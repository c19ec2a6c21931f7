"""What a call does to tags and state, and how to tell afterwards that it took effect."""

from derive import reads, words
from derive.answers import is_plain
from derive.api import Member, Operation, descend
from derive.binding import Binding
from derive.conventions import ERRORS, MEMBERS, NOUNS, OPERATIONS
from sources import Json


def on_tags(operation: Operation, has_subject: bool, copies: bool) -> str:
    if not operation.is_change:
        return ""
    given = operation.tags and reads.tags_path(operation.tags)
    if OPERATIONS["removes_tags"].fullmatch(operation.name):
        lists = [it for it in descend(operation.input, 2) if it.is_list and "*" not in it.path]
        keys = [it for it in lists if MEMBERS["tag_keys"].fullmatch(it.path.split(".")[0])]
        keys = [it for it in keys if it.type == "string" or {"Key", "key"} & {inner.name for inner in it.members}]
        if len(keys) != 1:
            return "unknown"
        return f"{'remove' if keys[0].required or keys[0].parent else 'remove-or-clear'} {keys[0].path}"
    if OPERATIONS["sets_tags"].fullmatch(operation.name):
        is_added = operation.verb in ("Tag", "Add", "Create")
        others = [it for it in operation.input if it.is_list and it is not operation.tags and "tag" in it.name.lower()]
        return f"{'set' if is_added else 'replace'} {given}" if given and not others else "unknown"
    if copies:
        return f"copy {given}" if given else "copy"
    may_overwrite = operation.verb == "Import" and not any(map(ERRORS["taken"].fullmatch, operation.errors))
    if not has_subject or (operation.does("creates") and not may_overwrite):
        return ""
    if operation.is_about_tags:
        return "unknown"
    # A call that makes something tags that, and not what it names.
    if operation.tags and (operation.does("updates") or may_overwrite):
        if any(it.is_list and MEMBERS["removed_tags"].fullmatch(it.name) for it in operation.input):
            return "unknown"
        if _are_its_own(operation, operation.tags):
            return f"replace {given}" if given else "unknown"
    return ""


def _are_its_own(operation: Operation, tags: Member) -> bool:
    """And not those of what it starts or selects, as `stagingAreaTags` and `computeResources.tags` are."""
    owner = words.noun(tags.name).partition("tag")[0]
    outer = tags.parent.naming.noun if tags.parent else operation.noun
    is_wrapper = words.are_akin(outer, operation.noun) or NOUNS["wrapper"].fullmatch(
        outer.rpartition(operation.noun)[2]
    )
    return bool(is_wrapper or outer.endswith("request")) and (
        owner in ("add", "resource") or operation.noun.endswith(owner)
    )


def sets(operation: Operation, subjects: list[Binding]) -> list[str]:
    """The parameters that are named as fields of the first subject's state."""
    if not subjects or not operation.does("updates") or not operation.noun.startswith(subjects[0].kind.noun):
        return []
    labels = {label.lower(): label for label in subjects[0].kind.state}
    naming = {member for it in subjects for member in it.members}
    given = [it for it in operation.input if it.name.lower() in labels and it not in naming and is_plain(it)]
    if operation.noun != subjects[0].kind.noun:
        # `Status` in `UpdateDomainLogging` is not the domain's.
        given = [it for it in given if not MEMBERS["status"].fullmatch(it.name) and it.naming.noun]
    return [it.name if it.name in labels.values() else f"{labels[it.name.lower()]}={it.name}" for it in given]


def probe(operation: Operation, subjects: list[Binding]) -> Json:
    """Only where the call does nothing but make or delete its first subject, and a read can tell."""
    if not subjects or not (kind := subjects[0].kind).getter or not kind.knows_absence or kind.is_unsure:
        return {}
    if operation.noun != kind.noun or not all(it.kind is kind or it.member in subjects[0].members for it in subjects):
        return {}
    if operation.does("creates") and not kind.is_scanned and subjects[0].is_exact and len(subjects) == 1:
        trials = [it for it in operation.input if it.type == "boolean" and MEMBERS["trial"].fullmatch(it.name)]
        return {"probe": "made", "unprobed": [f"{it.path}=true" for it in trials]}
    if not operation.does("deletes") or not operation.destroys:
        return {}
    # A deleted one that is still described, with nothing in its state to show it, would look untouched.
    if operation.verb != "Delete" and not kind.gone:
        return {}
    naming = {member for it in subjects for member in it.members}
    others = [it for it in operation.input if it not in naming and not MEMBERS["incidental"].fullmatch(it.name)]
    others = [it for it in others if it.type != "boolean" or MEMBERS["trial"].fullmatch(it.name)]
    others = [it for it in others if not any(member.parent is it for member in naming)]
    if any(it.required or it.is_secret for it in others):
        return {}
    return {"probe": "gone", "unprobed": [f"{it.path}={'true' if it.type == 'boolean' else '.*'}" for it in others]}
