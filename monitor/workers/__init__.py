"""The join, spread over Quix Streams workers.

events -> router -> parcels, by model and id -> shard -> bulletins -> `serve`
"""
