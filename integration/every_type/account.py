"""Makes and tags resources at an emulator, around the gateway."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

from botocore import xform_name
from botocore.exceptions import BotoCoreError, ClientError
from botocore.model import OperationModel
from botocore.parsers import ResponseParserError

from harness.emulators import Emulator
from harness.processes import Env
from harness.sdk import client

from .api import Kind
from .requests import Json, Request, Resource, Tags, put_tags

_SESSION_IN_USE = threading.Lock()


def lax_client(env: Env, service: str) -> Any:
    """It sends what was made up even if that is too short, and may be asked for on any thread."""
    with _SESSION_IN_USE:
        return client(env, service, parameter_validation=False)


class NotMade(Exception):
    """The emulator lacks the call, or wants more than was made up."""


class Account:
    def __init__(self, emulator: Emulator) -> None:
        self.client = cache(partial(lax_client, emulator.env))
        self.number: str = self.client("sts").get_caller_identity()["Account"]
        self._making: list[Kind] = []
        self._lacking: set[Kind] = set()

    def make(
        self, kind: Kind, tags: Tags | None = None, beside: Sequence[Resource] = (), *, tags_wholes: bool = False
    ) -> Resource:
        resource, params = self.prepare(kind, beside, tags if tags_wholes else None)
        tagged = dict(params)
        resource.is_tagged = bool(tags and kind.create.input_shape and put_tags(kind.create.input_shape, tagged, tags))
        self._learn(resource, params, _call(self.client(kind.api.name), kind.create, tagged))
        if tags:
            self._tag(self.client(kind.api.name), resource, tags)
        resource.has_own_tags = not tags_wholes
        resource.is_tagged |= any(it.is_tagged for it in resource.others())
        return resource

    def make_with(self, client: Any, kind: Kind, tags: Tags) -> tuple[Resource, Json]:
        """Another client makes it and then tags it. It gives the create's answer too."""
        resource, params = self.prepare(kind)
        answer = _call(client, kind.create, params)
        self._learn(resource, params, answer)
        self._tag(client, resource, tags)
        return resource, answer

    def _learn(self, resource: Resource, params: Json, answer: Json) -> None:
        """A create's answer may leave out the ARN or the id."""
        resource.learn({name: value for name, value in params.items() if not isinstance(value, list)})
        resource.learn(answer)
        resource.learn(self.describe(resource) or {})

    def prepare(
        self, kind: Kind, beside: Sequence[Resource] = (), of_wholes: Tags | None = None
    ) -> tuple[Resource, Json]:
        """Gives the request that would create one. What that needs is taken from `beside`, or else made."""
        resource = Resource(kind)

        def find_or_make(needed: Kind) -> Resource | None:
            known = [*beside, *resource.others()]
            if needed in self._making or needed in self._lacking:
                return None
            tags = of_wholes if needed.api is kind.api else None
            try:
                found = next((it for it in known if it.kind == needed), None)
                return found or self.make(needed, tags, known, tags_wholes=True)
            except NotMade:
                self._lacking.add(needed)
                return None

        self._making.append(kind)
        try:
            return resource, Request(kind.create, resource, self.number, find_or_make).params()
        finally:
            self._making.pop()

    def _tag(self, client: Any, resource: Resource, tags: Tags) -> None:
        """Some emulators drop the tags of a create, and some lack the call that adds them."""
        for operation in resource.kind.api.tagging(resource.kind):
            request = Request(operation, resource, self.number)
            params = request.params(tags)
            if request.names_subject:
                with suppress(NotMade):
                    _call(client, operation, params)
                    resource.is_tagged = True

    def describe(self, resource: Resource) -> Json | None:
        name = resource.kind.delete.name
        noun = name[next(at for at, letter in enumerate(name) if at and letter.isupper()) :]
        for read in (f"Describe{noun}", f"Get{noun}", f"Describe{noun}s"):
            if operation := resource.kind.api.operations.get(read):
                request = Request(operation, resource, self.number)
                params = request.params()
                if request.names_subject:
                    with suppress(NotMade):
                        return _call(self.client(resource.kind.api.name), operation, params) | {"ResponseMetadata": {}}
        return None


def _call(client: Any, operation: OperationModel, params: Json) -> Json:
    try:
        return dict(getattr(client, xform_name(operation.name))(**params))
    except (BotoCoreError, ClientError, ResponseParserError) as error:
        raise NotMade(f"{operation.name}: {error}") from error
