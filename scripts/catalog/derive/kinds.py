"""Works out a service's types of resource, and keeps those that a second source bears out."""

from dataclasses import replace

from derive import arns, cloudformation, getters, iam, reads, words
from derive.answers import Answer
from derive.api import Member, Service
from derive.conventions import MEMBERS, NOUNS, WHOLES
from derive.iam import IamType, Reference
from derive.kind import Kind, Piece


def of(service: Service, reference: Reference) -> list[Kind]:
    kinds = sorted(getters.find(service, reference), key=lambda it: (sum(p.required for p in it.scope), it.name))
    kinds = list({kind.name: kind for kind in kinds}.values())
    for kind in kinds:
        kind.stack_types = _stack_types(service, kind)
        kind.iam = kind.iam or _iam_type_by_name(reference, kind)
    for kind in kinds:
        kind.iam = kind.iam or _iam_type_by_use(reference, kind, kinds)
    _forget_getters_of_twins(kinds)
    # A whole has a shorter ARN than its parts, or fewer members name it.
    kinds.sort(key=lambda it: (sum(piece.required for piece in it.scope), len(it.iam.variables) if it.iam else 0))
    kept: list[Kind] = []
    for kind in kinds:
        _place_in_whole(reference, kind, kept)
        arns.describe(service, kind, kept)
        kind.is_taggable = _is_taggable(reference, kind)
        reads.describe(service, kind)
        # A listing may spell a name otherwise than calls do, and then tags would be missed.
        is_missable = kind.is_scanned and kind.is_taggable and kind.form == "name" and not kind.builds_arn
        if kind.reads and _is_borne_out(reference, kind):
            kind.is_unsure |= is_missable
            kept.append(kind)
    for kind in kept:
        if not kind.whole:
            _find_whole_in_answer(reference, kind, kept)
    for kind in kept:
        kind.is_unsure |= _has_lost_its_whole(reference, kind)
    return sorted(kept, key=lambda it: it.name)


def _stack_types(service: Service, kind: Kind) -> list[cloudformation.StackType]:
    def is_it(other: cloudformation.StackType) -> bool:
        if kind.delete and other.deletes:
            return kind.delete.name in other.deletes
        return other.noun == kind.noun or bool(kind.create and kind.create.name in other.creates)

    return [it for it in cloudformation.by_service().get(service.name, []) if is_it(it)]


def _iam_type_by_name(reference: Reference, kind: Kind) -> IamType | None:
    listed = reference.of(kind.getter) | reference.of(kind.delete)
    own = [it for it in listed or reference.types.values() if reference.is_own(it)]
    if kind.getter and not listed:
        uri = iam.outline(kind.getter.uri).removeprefix("/v2")
        for it in own:
            if any(iam.outline(template).split(":", 3)[3] == uri for template in it.templates):
                return it
    named = [it for it in own if it.noun == kind.noun]
    by_key = [it for it in listed if it in own and it.noun == kind.key.naming.noun and not kind.scope]
    return next(iter(named or by_key), None)


def _iam_type_by_use(reference: Reference, kind: Kind, kinds: list[Kind]) -> IamType | None:
    """The one that its own actions are checked against, and that is no other type's."""
    listed = reference.of(kind.delete) or reference.of(kind.getter)
    taken = {it.iam for it in kinds if it.iam and (it.iam.noun == it.noun or len(it.scope) != len(kind.scope))}
    free = [it for it in listed if it not in taken and reference.is_own(it) and it.variables]
    akin = [it for it in free if words.are_akin(it.noun, kind.noun) or words.are_akin(it.noun, kind.key.naming.noun)]
    akin = akin or [it for it in free if words.are_akin(words.naming(it.variables[-1]).noun, kind.noun)]
    is_tagged = bool(kind.create and kind.create.tags) or any(it.is_taggable for it in kind.stack_types)
    found = akin or (free if is_tagged else [])
    return found[0] if len(found) == 1 else None


def _place_in_whole(reference: Reference, kind: Kind, kinds: list[Kind]) -> None:
    """Its scope then starts with its whole's, and the whole's name."""
    if not (naming := kind.getter or kind.delete):
        return
    members = [it for piece in kind.scope if piece.required and (it := piece.among(naming.input))]
    checked = reference.of(kind.getter) | reference.of(kind.delete)
    found = [
        (whole, member)
        for whole in kinds
        for member in members
        if member.can_name and _names(member, whole, kind, checked) and whole.accepts(member)
        if all(piece.among([it for it in members if it is not member]) for piece in whole.scope if piece.required)
    ]
    if not found:
        return
    kind.whole, member = max(found, key=lambda it: (len(it[0].wholes), it[1].naming.noun == it[0].noun))
    outer = [(piece, piece.among([it for it in naming.input if it is not member])) for piece in kind.whole.scope]
    start = [replace(Piece.of(own), required=own in members) if own else piece for piece, own in outer]
    start.append(replace(Piece.of(member), required=True))
    kind.scope = [*start, *(it for it in kind.scope if it.label not in {piece.label for piece in start})]


def _names(member: Member, whole: Kind, part: Kind, checked: dict[IamType, bool]) -> bool:
    noun, form = member.naming
    is_in_title = part.noun.startswith(whole.noun)
    if not noun:
        return member.name == whole.key.name and (is_in_title or list(checked) == [whole.iam])
    if noun == whole.key.naming.noun and (is_in_title or whole.iam in checked or not checked):
        return True
    return whole.noun in (noun, noun + form) or (whole.noun.endswith(noun) and (is_in_title or whole.iam in checked))


def _forget_getters_of_twins(kinds: list[Kind]) -> None:
    """AppSync's `apiId` may be of either kind of API, and each kind's getter calls the other's absent."""
    for kind in kinds:
        twins = [
            it
            for it in kinds
            if it is not kind and it.getter and it.iam and it.key.name == kind.key.name and it.noun.endswith(kind.noun)
        ]
        if kind.iam and any(
            it.iam and iam.outline(it.iam.templates[0]) == iam.outline(kind.iam.templates[0]) for it in twins
        ):
            kind.getter = None


def _find_whole_in_answer(reference: Reference, kind: Kind, kinds: list[Kind]) -> None:
    """Such as a mount target's file system, which a call to delete it does not name."""
    if not kind.getter or kind.scope:
        return
    answer = Answer.of(kind, kind.getter)
    checked = reference.of(kind.delete)
    for whole in kinds:
        if whole is kind or kind in whole.wholes or whole.scope or not whole.is_taggable:
            continue
        named = [it for it in answer.members if it.can_name and not it.is_list and whole.accepts(it)]
        named = [it for it in named if it.naming.noun and it.naming.noun in (whole.noun, whole.key.naming.noun)]
        is_contained = bool(whole.iam and kind.iam and whole.iam.contains(kind.iam))
        is_checked = whole.iam in checked and whole.iam is not kind.iam and (checked[whole.iam] or not kind.iam)
        is_made_in = kind.create and any(
            Piece.of(own).among([it]) for own in named for it in kind.create.input if it.required
        )
        is_made_in = is_made_in and not (kind.is_taggable or NOUNS["referred_to"].fullmatch(whole.noun))
        is_listed = WHOLES.get(kind.key.service.name, {}).get(kind.name) == whole.name
        if named and (is_contained or is_checked or is_made_in or is_listed):
            kind.whole, kind.whole_path = whole, answer.path(named[0])
            return


def _is_taggable(reference: Reference, kind: Kind) -> bool:
    if any(it.is_taggable for it in kind.stack_types) or (kind.create and kind.create.tags):
        return True
    if kind.getter and Answer.of(kind, kind.getter).tags:
        return True
    listers = reads.tag_listers(kind.key.service)
    if kind.noun != "resource" and any(it.noun == f"tagsfor{kind.noun}" for it in listers):
        return True
    # Nothing says that it has none, and it has an ARN that could be tagged.
    is_unheard_of = not (
        kind.iam or kind.stack_types or any(it and reference.knows(it) for it in (kind.create, kind.delete))
    )
    is_unheard_of |= not (reference.tagged or kind.whole or any(it.has_handlers for it in kind.stack_types))
    if is_unheard_of and reference.can_tag and kind.getter and Answer.of(kind, kind.getter).own("arn"):
        return True
    # A part's condition on tags is often about those of its whole.
    has_condition = kind.iam and kind.iam.has_tag_condition and not kind.whole and reference.can_tag
    return kind.iam in reference.tagged or bool(has_condition and not reference.tagged)


def _is_borne_out(reference: Reference, kind: Kind) -> bool:
    if kind.iam or kind.stack_types:
        return True
    # Such as a policy, which is named by the ARN of whatever it is on.
    if kind.form == "arn" and kind.key.naming.noun in ("", "resource") and not kind.is_taggable:
        return False
    # IAM knows the calls, and checks them against nothing else than what it is in.
    change = kind.delete or kind.create
    return bool(change and (reference.knows(change) or kind.whole))


def _has_lost_its_whole(reference: Reference, kind: Kind) -> bool:
    """It would carry the tags of something that cannot be found."""
    if kind.is_taggable or kind.whole:
        return False
    if any(piece.required and MEMBERS["whole"].fullmatch(piece.label) for piece in kind.scope):
        return True
    checked = [it for it in reference.of(kind.delete) if it is not kind.iam and it.variables]
    containers = [it for it in reference.types.values() if kind.iam and it.contains(kind.iam)]
    return any(reference.may_be_tagged(it) and reference.is_own(it) for it in (*checked, *containers))
