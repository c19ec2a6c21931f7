"""Resources of each kind that has a reviewed inverse: how to make and read them directly, and changes to them."""

from .compute import Databases, Function, Group, Instances, Network, Service
from .data import Bucket, Items, Objects, PlainObjects
from .identity import Key, Members, Policy, Role
from .kind import NONE, PART, WHOLE, Change, Kind, State
from .messaging import Queue, Rule, Topic
from .settings import Alarm, Dashboard, LogGroup, Parameter, Secret, Zone

KINDS: list[type[Kind]] = [
    *(Bucket, Objects, PlainObjects, Items, Role, Members, Policy, Key, Queue, Topic, Rule),
    *(Parameter, Secret, Alarm, Dashboard, LogGroup, Zone, Function, Instances, Network, Group, Service, Databases),
]

__all__ = ["KINDS", "NONE", "PART", "WHOLE", "Change", "Kind", "State"]
