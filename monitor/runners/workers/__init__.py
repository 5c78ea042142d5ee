"""The join, spread over Quix Streams workers.

    input topics -> router -> keyed topic -> shard -> changes topic -> `serve`

The router validates events, and sends each to the partition of the *keyed topic* (`<group>-by-id`)
that its model and id hash to. A *shard* joins one such partition, and publishes the changes to the
counts. Its messages form a *stream*, which `serve` adds up with the others.

The keyed topic also carries *ticks*, which tell a shard the time, and *orders*, which are requests
from `serve` to retract or forget.
"""
