"""Accounts for the members of a request that name none of the service's own types."""

from dataclasses import dataclass, field

from derive import words
from derive.api import Member
from derive.conventions import FOREIGN, MEMBERS, NOUNS, OPERATIONS
from derive.entry import Entry
from derive.iam import IamType, Reference
from derive.kind import Kind


@dataclass
class Leftovers:
    entry: Entry
    kinds: list[Kind]
    reference: Reference
    expected: dict[IamType, bool]
    """What IAM checks the operation against and no member has been found to name, and whether it always does."""
    names_anything: bool = False
    labels: list[Member] = field(default_factory=list)
    """The members that look like names, and that are not known to name anything that has tags."""

    def account_for(self, members: list[Member]) -> None:
        for member in members:
            self._account_for(member)
        if self.entry.operation.is_change:
            self._unsettle_selections()
            self.entry.unsettled += [it.path for it in self.labels if self._may_name_a_subject(it)]

    def is_new(self, kind: IamType) -> bool:
        operation = self.entry.operation
        is_named_for_it = words.are_akin(kind.noun, operation.noun) and not operation.noun.endswith(f"for{kind.noun}")
        return (self.entry.is_creation or operation.may_create) and is_named_for_it

    def expects_tags(self) -> bool:
        tagged = [it for it in self.expected if self.reference.may_be_tagged(it) and self.reference.is_own(it)]
        return not all(map(self.is_new, tagged))

    def _account_for(self, member: Member) -> None:
        entry, operation = self.entry, self.entry.operation
        noun, form = member.naming
        if form == "id" and noun.endswith("account") and not any("account" in it for it in self._own_nouns()):
            return
        is_near = self._is_near(member)
        is_general = NOUNS["anything"].fullmatch(noun) or (not noun and member.depth == 1 and not entry.is_creation)
        is_unexplained = not entry.is_creation and is_near and (noun in operation.noun or not entry.subjects)
        if is_general and is_near and (form or noun == "resource"):
            self._account_for_general(member)
        elif foreign := self._foreign(member):
            self._account_for_foreign(member, foreign)
        elif self._is_in_a_choice(member) or self._is_moved(member):
            entry.unsettled.append(member.path)
        elif self._is_suspect(member):
            if self._only_refers(member):
                self._meet(noun)
            else:
                entry.unsettled.append(member.path)
        elif form == "arn" and not is_unexplained:
            self._meet(noun)
        elif (form and is_near and not MEMBERS["incidental"].fullmatch(member.name)) or (
            member.required and member.depth == 1 and not (entry.subjects or entry.is_creation)
        ):
            self.labels.append(member)

    def _is_in_a_choice(self, member: Member) -> bool:
        """It is a name inside a member such as `Resource`, which says what the call acts on."""
        operation, outer = self.entry.operation, member.outermost.naming.noun
        if not (member.parent and member.naming.form and operation.is_change) or operation.does("creates"):
            return False
        is_destination = member.depth == 2 and member.naming == ("", "arn") and NOUNS["destination"].fullmatch(outer)
        return outer == "resource" or bool(is_destination)

    def _is_moved(self, member: Member) -> bool:
        """It stands for the resource that has it now, though it does not look like a name."""
        operation = self.entry.operation
        is_joined = operation.is_change and OPERATIONS["associates"].fullmatch(operation.name)
        return member.depth == 1 and bool(is_joined and MEMBERS["address"].fullmatch(member.name))

    def _is_near(self, member: Member) -> bool:
        """It is where a call would name what it acts on."""
        entry = self.entry
        is_batch = entry.operation.destroys or not (entry.subjects or entry.is_creation)
        return member.depth == 1 or (member.depth == 2 and is_batch)

    def _account_for_general(self, member: Member) -> None:
        entry, operation = self.entry, self.entry.operation
        noun, form = member.naming
        if form == "arn" or (member.takes_arn and noun == "resource"):
            is_beside = entry.is_creation or (bool(entry.subjects) and operation.does("updates"))
            is_written = noun == "target" and any(it.naming == ("source", "arn") for it in operation.input)
            is_source = is_beside and noun != "resource" and not is_written
            is_source |= bool(OPERATIONS["copies"].fullmatch(operation.name))
            (entry.other_sources if is_source else entry.other_subjects).append(f"any {member.path}")
            self.names_anything = True
        elif entry.made and not member.required and (noun, form) == ("resource", "identifier"):
            return
        elif entry.subjects and (not noun or entry.made) and not self.expected:
            self.labels.append(member)
        else:
            entry.unsettled.append(member.path)

    def _foreign(self, member: Member) -> str | None:
        noun = member.naming.noun
        if noun in self._own_nouns():
            return None
        if member.naming == ("instance", "id") and any(it.is_ec2_instance for it in self.expected):
            return "ec2:instance"
        return next((kind for kind, names in FOREIGN.items() if names.fullmatch(member.name)), None)

    def _account_for_foreign(self, member: Member, kind: str) -> None:
        entry, operation = self.entry, self.entry.operation
        is_written = kind == "s3:bucket" and operation.is_change and OPERATIONS["exports"].fullmatch(operation.name)
        is_used = kind == "ec2:instance" and member.depth == 1 and not entry.is_creation
        is_subject = is_written or is_used or (operation.destroys and self._is_near(member) and kind != "kms:key")
        (entry.other_subjects if is_subject else entry.other_sources).append(f"{kind} {member.path}")
        self._meet(kind.split(":")[1].replace("-", ""))

    def _is_suspect(self, member: Member) -> bool:
        """It may name something that has tags, or that IAM expects."""
        entry, operation, made = self.entry, self.entry.operation, self.entry.made
        noun, form = member.naming
        is_near = self._is_near(member)
        if made and member.depth <= 2 and form == "name" and (not noun or words.are_akin(noun, made.noun)):
            # A call that may overwrite one of that name must be able to find it.
            return operation.does("updates") and member.depth == 1 and all(it.kind is not made for it in entry.on)
        if is_near and form == "id" and NOUNS["borrowed"].fullmatch(noun) and not entry.is_creation:
            return all(noun not in (kind.noun, kind.key.naming.noun) for kind in entry.subject_kinds)
        if made and member.depth == 1 and form and NOUNS["destination"].fullmatch(noun) and noun.endswith(made.noun):
            return True
        if MEMBERS["incidental"].fullmatch(member.name) and not member.required:
            return False
        is_like = words.are_akin if form else str.__eq__
        if member.depth <= 3 and any(is_like(noun, it.noun) for it in self.expected):
            return True
        # Another name for a subject, which may be the only one that a call gives.
        optional = [it.kind.noun for it in entry.subjects if not it.member.is_always_given]
        if is_near and form and optional and noun in (*optional, ""):
            return True
        # Such as `PrimaryReplicationGroupId`, which IAM does not check.
        starts = (noun.removesuffix(it) for it in self._tagged_nouns() if noun.endswith(it))
        is_another = member.required and member.depth == 1 and any(map(NOUNS["another"].fullmatch, starts))
        if is_another and form and operation.is_change and not entry.is_creation:
            return True
        is_vouched_for = bool(self.reference.of(operation)) and not operation.destroys
        if is_vouched_for and not (member.required and noun in operation.noun):
            return False
        is_referred_to = entry.is_creation and NOUNS["referred_to"].fullmatch(noun)
        return is_near and noun in self._tagged_nouns() and not is_referred_to

    def _only_refers(self, member: Member) -> bool:
        """An ARN says what it names, and the gateway takes it for a source."""
        entry = self.entry
        if member.naming.form != "arn" or entry.operation.destroys:
            return False
        is_foreign = not any(words.are_akin(member.naming.noun, it) for it in self._own_nouns())
        is_aside = bool(entry.subjects) or entry.is_creation or not self._is_near(member)
        return (entry.is_creation and not member.required) or (is_foreign and is_aside)

    def _may_name_a_subject(self, label: Member) -> bool:
        """It may name what IAM expects, or stand in for a subject that the call leaves out."""
        entry, operation = self.entry, self.entry.operation
        noun, form = label.naming
        if entry.may_name_no_subject and not entry.is_creation:
            return True
        if operation.does("joins") and form == "id" and NOUNS["link"].fullmatch(noun):
            return True
        is_unexplained = form in ("id", "identifier", "arn") and (not noun or noun not in operation.noun)
        return self.expects_tags() and (is_unexplained or operation.destroys)

    def _unsettle_selections(self) -> None:
        entry, operation = self.entry, self.entry.operation
        named = " ".join([*entry.other_subjects, *(it.line() for it in entry.subjects)])
        for member in (it for it in operation.input if f" {it.path}" not in named and "enum" not in it.shape):
            is_setting = not member.is_list and (operation.does("creates") or operation.does("updates"))
            is_target = MEMBERS["targets"].fullmatch(member.name) and not is_setting
            is_filter = MEMBERS["selects"].fullmatch(member.name) and not operation.does("updates")
            if is_target or (is_filter and not entry.is_creation):
                entry.unsettled.append(member.path)

    def _own_nouns(self) -> list[str]:
        listed = [it.noun for it in self.reference.types.values() if self.reference.is_own(it)]
        return [*listed, *(kind.noun for kind in self.kinds)]

    def _tagged_nouns(self) -> list[str]:
        """Of the types that have or carry tags, and that are not looked up anyway."""
        named = self.entry.subject_kinds
        listed = [it for it in self.reference.types.values() if self.reference.may_be_tagged(it)]
        return [
            *(it.noun for it in self.kinds if (it.is_taggable or it.whole) and it not in named),
            *(it.noun for it in listed if all(it is not kind.iam for kind in named)),
        ]

    def _meet(self, noun: str) -> None:
        self.expected = {it: always for it, always in self.expected.items() if not words.are_akin(noun, it.noun)}
