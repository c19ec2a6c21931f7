"""The reads that find a resource and its tags."""

import re

from derive import words
from derive.answers import MAX_STATE, Answer
from derive.api import Member, Operation, Service, descend
from derive.conventions import ABSENT, DESCRIBES_TAGS, ERRORS, MEMBERS, NOUNS, OPERATIONS
from derive.kind import Kind, Piece
from sources import Json

# No resource has more.
MAX_TAGS = 50


def describe(service: Service, kind: Kind) -> None:
    """Sets its reads. One that has tags which none of them gives is unsure."""
    first = _first(service, kind, kind.getter) if kind.getter else None
    kind.reads, kind.getter = ([first], kind.getter) if first else ([], None)
    if not kind.is_taggable:
        return
    # Some answers have a member for tags and leave it empty, but CloudFormation would then read them too.
    readers = [it.reads for it in kind.stack_types if it.is_taggable and it.has_handlers]
    is_read_so = readers and all(kind.getter and kind.getter.name in it for it in readers)
    lists_too = any(OPERATIONS["lists_tags"].fullmatch(name) for it in readers for name in it)
    if first and "tags" in first and ((is_read_so and not lists_too) or service.name in DESCRIBES_TAGS):
        return
    # An ARN that was built may be wrong, so it is used only where the answer gives neither an ARN nor tags.
    has_arn = kind.is_named_by_arn or bool(first and "arn" in first)
    may_build = kind.builds_arn and not (first and "tags" in first)
    listers = tag_listers(service)
    # A service that was split off, or that has a newer version, may leave tags to the other.
    siblings = sorted(service.siblings, key=lambda it: not it.name.startswith(service.name))
    borrowed = [] if listers or not first else [it for other in siblings for it in tag_listers(other)]
    found = (
        *(_by_key(kind, it) for it in listers if kind.noun in it.noun),
        *(_by_arn(it) for it in listers if has_arn),
        *(_by_key(kind, it) for it in listers),
        *(_by_arn(it) for it in listers if may_build),
        *(_abroad(it) for it in borrowed if has_arn or may_build),
    )
    if second := next(filter(None, found), None):
        if not first and kind.form == "arn":
            second |= _absence(service, service.operations[second["call"]], kind)
        kind.reads.append(second)
    kind.is_unsure = not any("tags" in read for read in kind.reads)


def tag_listers(service: Service) -> list[Operation]:
    found = [it for it in service.operations.values() if OPERATIONS["lists_tags"].fullmatch(it.name) and it.is_lookup]
    return sorted(found, key=lambda it: ("Resource" not in it.name, len(it.name)))


def tag_read(lister: Operation, asked: Json) -> Json | None:
    """`None` unless it gives all the tags, in a shape that the gateway reads."""
    found = (tags_path(it) for it in descend(lister.output, 2) if MEMBERS["tags"].fullmatch(it.name))
    path = next(filter(None, found), None) or next(filter(None, map(tags_path, lister.output)), None)
    if not path or any(it.required and it.name not in asked for it in lister.input):
        return None
    if lister.has_unknown_pages:
        limit = next((it for it in lister.input if it.name.lower() in ("limit", "maxresults")), None)
        if not limit or limit.shape.get("max", MAX_TAGS) < MAX_TAGS:
            return None
        asked = asked | {limit.name: MAX_TAGS}
    return {"call": lister.name, "with": asked, "tags": path}


def tags_path(member: Member) -> str | None:
    """Where a member has a map of tags, or a list of keys and values."""
    if member.type == "map":
        is_text = member.service.model["shapes"][member.shape["value"]["shape"]]["type"] == "string"
        return (f"{member.path}.*" if member.is_list else member.path) if is_text and not member.is_secret else None
    names = {it.name for it in member.members}
    if (
        member.is_list
        and names & {"Key", "key", "TagKey", "tagKey"}
        and names & {"Value", "value", "TagValue", "tagValue"}
    ):
        return member.path
    inner = [it for it in member.members if len(member.members) == 1 or MEMBERS["tags"].fullmatch(it.name)]
    return tags_path(inner[0]) if len(inner) == 1 and not member.is_list else None


def absent_codes(service: Service, read: Operation, nouns: list[str]) -> list[str]:
    """The errors that say that one of these is missing, and not something else that the read needs."""
    codes = []
    for code in read.errors:
        if found := ERRORS["absent"].fullmatch(code.split(".")[-1]):
            missing = words.naming(found[1] or found[2] or "").noun
            is_general = missing in ("", "resource", "entity", "object", "item")
            if is_general or any(noun and (missing in noun or noun in missing) for noun in nouns):
                codes.append(code)
    return list(dict.fromkeys([*codes, *ABSENT.get(service.name, [])]))


def _absence(service: Service, read: Operation, kind: Kind) -> Json:
    nouns = [kind.noun, kind.key.naming.noun, *(piece.naming.noun for piece in kind.scope)]
    codes = absent_codes(service, read, nouns)
    return {"absent": codes} if codes else {}


def _first(service: Service, kind: Kind, getter: Operation) -> Json | None:
    answer = Answer.of(kind, getter)
    asked = _place(kind, getter)
    if not kind.is_scanned:
        name = "{arn}" if kind.form == "arn" and kind.builds_arn else "{given}" if kind.passes_arns else "{name}"
        asked[kind.key.name] = [name] if kind.key.is_list else name
    name_member, arn = answer.key if kind.form != "arn" else answer.own("name"), answer.own("arn")
    arn = arn or (answer.key if kind.is_named_by_arn else None)
    picked_by = arn if kind.form == "arn" else name_member
    must_pick = kind.is_scanned or getter.verb == "List"
    if (must_pick or kind.key.is_list) and not answer.item:
        return None
    if must_pick and not picked_by:
        return None
    read: Json = {"call": getter.name, "with": asked} | _absence(service, getter, kind)
    if answer.item:
        read["item"] = answer.item
        read["omits"] = any(re.search("(?i)unproc|error|fail", it.name) for it in getter.output)
        # Where the member takes several forms, only AWS can say which item was meant.
        if must_pick or (picked_by and not kind.key.takes_arn and kind.form in ("id", "name")):
            read["listed"] = True
    if name_member and not (kind.form == "arn" and (read.get("listed") or kind.named_in_arn_by == "id")):
        read["name"] = answer.path(name_member)
    if arn:
        read["arn"] = answer.path(arn)
    # Some reads give tags only when asked to.
    is_asked = any(re.search("(?i)tags", " ".join([it.name, *it.shape.get("enum", [])])) for it in getter.input)
    if answer.tags and kind.is_taggable and not is_asked and (path := tags_path(answer.tags)):
        read["tags"] = path.removeprefix(f"{answer.item}.") if answer.item else path
    return read | _fields(service, kind, answer)


def _fields(service: Service, kind: Kind, answer: Answer) -> Json:
    changes = [it for it in service.operations.values() if it.is_change and kind.noun in it.noun]
    statuses = answer.statuses()
    state = list(dict.fromkeys([*statuses, *answer.settings(changes)]))[: max(MAX_STATE, len(statuses))]

    def label(member: Member) -> str:
        return member.path.removeprefix(answer.holder.inside) if answer.holder else member.path

    def field(member: Member) -> str:
        return label(member) if label(member) == answer.path(member) else f"{label(member)}={answer.path(member)}"

    kind.state = [label(it) for it in state]
    if gone := answer.gone():
        kind.gone = {label(gone[0]): gone[1]}
    fields = {"identity": [field(it) for it in answer.identity()], "state": [field(it) for it in state]}
    return {key: value for key, value in fields.items() if value}


def _place(kind: Kind, read: Operation) -> Json:
    asked: Json = {member.name: f"{{{piece.label}}}" for piece in kind.scope if (member := piece.among(read.input))}
    owner = Piece.of(kind.owner).among(read.input) if kind.owner else None
    if owner and (owner.required or owner.naming.noun not in ("account", "awsaccount")):
        asked[owner.name] = "{account}"
    return asked


def _by_arn(lister: Operation) -> Json | None:
    general = [it for it in lister.input if it.can_name and it.naming.noun in ("", "resource")]
    general = [it for it in general if it.takes_arn or it.naming == ("resource", "name")]
    if not (member := min(general, key=lambda it: (not it.required, it.is_list), default=None)):
        return None
    owners = {it.name: "{account}" for it in lister.input if it.required and MEMBERS["owner"].fullmatch(it.name)}
    return tag_read(lister, owners | {member.name: ["{arn}"] if member.is_list else "{arn}"})


def _abroad(lister: Operation) -> Json | None:
    read = _by_arn(lister)
    return read and read | {"call": f"{lister.service.name}:{lister.name}"}


def _by_key(kind: Kind, lister: Operation) -> Json | None:
    """A read of tags that takes the name, as the getter does."""
    for member in lister.input:
        noun, form = member.naming
        is_own = bool(noun) and noun in (kind.noun, kind.key.naming.noun) and form == kind.form
        is_used = any(lister.name in it.reads for it in kind.stack_types) or not kind.stack_types
        is_general = (
            NOUNS["anything"].fullmatch(noun) and form == kind.form == "id" and not member.takes_arn and is_used
        )
        if member.can_name and (is_own or is_general):
            name = "{arn}" if form == "arn" else "{name}"
            asked = _place(kind, lister) | _type_of(kind, lister)
            return tag_read(lister, asked | {member.name: [name] if member.is_list else name})
    return None


def _type_of(kind: Kind, lister: Operation) -> Json:
    """Where the read is told the resource's type."""
    choices = ((it.name, value) for it in lister.input if it.required for value in it.shape.get("enum", []))
    return {name: value for name, value in choices if words.noun(value) == kind.noun}
